"""Operators that compile to quicker code when they are spelled another way."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_NARROW = 16
# A minimax fit of tanh(x) / x on [0, 8], as polynomials in x^2 with the highest power first.
_TANH_FLAT = 8.0
_TANH_TERMS = (
    (1.14751478e-05, 0.00295581089, 0.129303577, 1.0),
    (2.4732435e-07, 0.000239315375, 0.0238357984, 0.462636119, 1.0),
)


def quick_tanh(x: Tensor) -> Tensor:
    """tanh to within 5e-7 as a ratio of polynomials. The exact one takes a quarter of a small update."""
    if x.dtype != torch.float32:
        return NotImplemented
    x = x.clamp(-_TANH_FLAT, _TANH_FLAT)
    square = x * x

    def polynomial(terms: tuple[float, ...]) -> Tensor:
        total = terms[0] * square + terms[1]
        for term in terms[2:]:
            total = total * square + term
        return total

    top, bottom = map(polynomial, _TANH_TERMS)
    return (x * top / bottom).clamp(-1, 1)


def _thin_product(left: Tensor, right: Tensor) -> Tensor:
    """An outer product, or one with a single column, is plain arithmetic that fuses with its neighbours."""
    if left.shape[1] == 1:
        return left * right
    if right.shape[1] == 1 and left.stride(1) == 1:
        return (left * right.t()).sum(1, keepdim=True)
    if right.shape[1] < _NARROW <= left.shape[0] and right.stride(0) != 1:
        # Such as a first layer's gradient. MKL takes four times as long this way round.
        return torch.mm(right.t(), left.t()).t()
    return NotImplemented


def _bias_after_product(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Tensor:
    """Adding the bias afterwards fuses it with the activation, and saves a pass over the output."""
    return NotImplemented if scales else torch.mm(left, right) + bias


REWRITES: dict[Any, Callable[..., Tensor]] = {
    torch.ops.aten.tanh.default: quick_tanh,
    torch.ops.aten.mm.default: _thin_product,
    torch.ops.aten.addmm.default: _bias_after_product,
}
