"""Matrix products, each spelled in the way that is quickest for its shape."""

import functools

import torch
from torch import Tensor

_FEW, _NARROW = 4, 16
# In multiply-adds: what takes less time than a call of MKL, what is worth a second thread, and what MKL
# shares well by itself.
_TINY, WORTH_SHARING, _LARGE = 1 << 15, 1 << 18, 1 << 24


def _stored_by_rows(matrix: Tensor) -> Tensor:
    """A transposed weight's rows would be gathered anew for each row of the batch."""
    from torch._inductor.inductor_prims import force_stride_order  # Slow, and only a trace gets here.

    return force_stride_order(matrix, (matrix.shape[1], 1))


def thin_product(left: Tensor, right: Tensor) -> Tensor:
    """A few outer products, or a column or two, are plain arithmetic that fuses with its neighbours."""
    if left.shape[1] == 1 or (0 < left.shape[1] <= _FEW and (right.stride(1) == 1 or len(left) >= _NARROW)):
        rows = right if right.stride(1) == 1 or len(right) == 1 else _stored_by_rows(right)
        return functools.reduce(torch.add, map(torch.outer, left.unbind(1), rows.unbind(0)))
    if left.stride(1) == 1 and (right.shape[1] == 1 or (right.shape[1] == 2 and right.stride(0) == 1)):
        return (left * right.t()[:, None]).sum(2).t()
    if left.numel() * right.shape[1] <= _TINY and left.stride(1) == right.stride(0) == 1:
        return (left[:, None] * right.t()).sum(2)
    if len(left) == 1 and right.stride(1) == 1 and 0 < right.numel() <= _TINY:
        return (left.t() * right).sum(0, keepdim=True)
    if right.shape[1] < _NARROW <= left.shape[0]:
        # MKL is quicker this way round, and what follows is vectorised along the batch.
        return torch.mm(right.t(), left.t()).t()
    return NotImplemented


def _halves(matrix: Tensor, axis: int) -> Tensor:
    return matrix.unflatten(axis, (2, -1)).movedim(axis, 0)


def halved_product(left: Tensor, right: Tensor) -> Tensor:
    """Two products, cut so that each of two threads keeps to its own half of the batch or of the weights.

    MKL cuts each product in another way, and moving the data between cores then takes most of the gain.
    """
    (rows, inner), columns = left.shape, right.shape[1]
    of_batch = left.stride(1) == 1  # Or else it is a weight's gradient, and the batch is the inner axis.
    batch, outputs, inputs = (rows, columns, inner) if of_batch else (inner, rows, columns)
    by_batch = batch >= max(inputs, outputs)
    work = rows * inner * columns
    if work < WORTH_SHARING or (by_batch and work >= _LARGE) or min(rows, inner, columns) < _FEW:
        return NotImplemented
    if by_batch == of_batch:
        return (
            NotImplemented if rows % 2 else torch.bmm(_halves(left, 0), right.expand(2, -1, -1)).flatten(0, 1)
        )
    if of_batch and right.stride(0) == 1:
        if columns % 2:
            return NotImplemented
        return torch.bmm(left.expand(2, -1, -1), _halves(right, 1)).transpose(0, 1).flatten(1)
    return NotImplemented if inner % 2 else torch.add(*torch.bmm(_halves(left, 1), _halves(right, 0)))


def product(left: Tensor, right: Tensor) -> Tensor:
    thin = thin_product(left, right)
    if thin is NotImplemented and left.dtype == torch.float32 and torch.get_num_threads() <= 2:
        return halved_product(left, right)
    return thin
