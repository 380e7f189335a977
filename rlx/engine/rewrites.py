"""Operators that compile to quicker code when they are spelled another way."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_FEW, _NARROW = 4, 16
# Multiply-adds that take less time than a call of MKL does.
_TINY = 8192
# Up to this size, the quicker tanh saves too little to be worth compiling.
_SMALL = 2048
# A minimax fit of tanh(x) / x on [0, 8], as polynomials in x^2 with the highest power first.
_TANH_FLAT = 8.0
_TANH_TERMS = (
    (1.14751478e-05, 0.00295581089, 0.129303577, 1.0),
    (2.4732435e-07, 0.000239315375, 0.0238357984, 0.462636119, 1.0),
)


def _short_tanh(x: Tensor) -> Tensor:
    return 2 * (2 * x).sigmoid() - 1 if x.dtype == torch.float32 else NotImplemented


def quick_tanh(x: Tensor) -> Tensor:
    """tanh to within 5e-7 as a ratio of polynomials. The exact one takes a quarter of a small update."""
    if x.dtype != torch.float32:
        return NotImplemented
    if x.numel() <= _SMALL:
        return _short_tanh(x)
    # Past the fit the ratio stays put, so the product passes 1 and is cut there.
    square = (x * x).where(x * x < _TANH_FLAT**2, _TANH_FLAT**2)

    def polynomial(terms: tuple[float, ...]) -> Tensor:
        total = terms[0] * square + terms[1]
        for term in terms[2:]:
            total = total * square + term
        return total

    top, bottom = map(polynomial, _TANH_TERMS)
    return (x * top / bottom).clamp(-1, 1)


def _thin_product(left: Tensor, right: Tensor) -> Tensor:
    """A few outer products, or a column or two, are plain arithmetic that fuses with its neighbours."""
    if left.shape[1] == 1 or (0 < left.shape[1] <= _FEW and (right.stride(1) == 1 or len(left) >= _NARROW)):
        # Stacking stores a transposed weight's rows, or else they are gathered for each row of `left`.
        rows = right if right.stride(1) == 1 or len(right) == 1 else torch.stack(right.unbind(0))
        return functools.reduce(torch.add, map(torch.outer, left.unbind(1), rows.unbind(0)))
    if left.stride(1) == 1 and (right.shape[1] == 1 or (right.shape[1] == 2 and right.stride(0) == 1)):
        return (left * right.t()[:, None]).sum(2).t()
    if left.numel() * right.shape[1] <= _TINY and left.stride(1) == right.stride(0) == 1:
        return (left[:, None] * right.t()).sum(2)
    if right.shape[1] < _NARROW <= left.shape[0]:
        # MKL is quicker this way round, and what follows is vectorised along the batch.
        return torch.mm(right.t(), left.t()).t()
    return NotImplemented


def _bias_after_product(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Tensor:
    """Adding the bias afterwards fuses it with the activation, and saves a pass over the output."""
    return NotImplemented if scales else torch.mm(left, right) + bias


def _blend(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Exact at either end, as `lerp` is, without its choice between two forms."""
    return start.copy_((1 - weight) * start + weight * end)


def _channels_last_backward(grad: Tensor, values: Tensor, weight: Tensor, *settings: Any) -> Any:
    """Inductor convolves with channels last, but would turn everything back for the gradients."""
    tensors = grad, values, weight
    if grad.ndim != 4 or all(each.is_contiguous(memory_format=torch.channels_last) for each in tensors):
        return NotImplemented
    turned = (each.contiguous(memory_format=torch.channels_last) for each in tensors)
    grads = torch.ops.aten.convolution_backward(*turned, *settings)
    return tuple(each if each is None else each.contiguous() for each in grads)


REWRITES: dict[Any, Callable[..., Tensor]] = {
    torch.ops.aten.tanh.default: quick_tanh,
    torch.ops.aten.lerp_.Tensor: _blend,
    torch.ops.aten.convolution_backward.default: _channels_last_backward,
    torch.ops.aten.mm.default: _thin_product,
    torch.ops.aten.addmm.default: _bias_after_product,
}
RECURRENT_REWRITES = REWRITES | {torch.ops.aten.tanh.default: _short_tanh}
"""With a polynomial for each tanh of each step of a sequence, compiling takes three times as long."""
