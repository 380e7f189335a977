"""Operators that compile to quicker code when they are spelled another way."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlx.engine.products import product

_FEW_CHANNELS = 4
_LONG_SUM, _BLOCK = 1 << 15, 256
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


def _bias_after_product(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Tensor:
    """Adding the bias afterwards fuses it with the activation, and saves a pass over the output."""
    return NotImplemented if scales else torch.mm(left, right) + bias


def _sum_of_blocks(values: Tensor, **options: Any) -> Tensor:
    """Threads can share the blocks of a long sum, and its rounding does not depend on how many do."""
    if options or values.ndim != 1 or len(values) < _LONG_SUM:
        return NotImplemented
    whole = len(values) // _BLOCK * _BLOCK
    total = values[:whole].unflatten(0, (-1, _BLOCK)).sum(1).sum(0)
    return total + values[whole:].sum(0) if whole < len(values) else total


def _blend(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Exact at either end, as `lerp` is, without its choice between two forms."""
    return start.copy_((1 - weight) * start + weight * end)


def _interleaved(values: Tensor, memory_format: torch.memory_format | None = None) -> Tensor:
    """Inductor would vectorise along the channels, of which an image has too few."""
    if memory_format != torch.channels_last or values.shape[1] > _FEW_CHANNELS or not values.is_contiguous():
        return NotImplemented
    return torch.stack(values.flatten(2).unbind(1), 2).unflatten(1, values.shape[2:]).permute(0, 3, 1, 2)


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
    torch.ops.aten.clone.default: _interleaved,
    torch.ops.aten.mm.default: product,
    torch.ops.aten.sum.default: _sum_of_blocks,
    torch.ops.aten.addmm.default: _bias_after_product,
}
RECURRENT_REWRITES = REWRITES | {torch.ops.aten.tanh.default: _short_tanh}
"""With a polynomial for each tanh of each step of a sequence, compiling takes three times as long."""
