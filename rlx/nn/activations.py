"""Activations by name."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlx.core.network_config import Activation


class _ConcatenatedReLU(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([values, -values], self.axis).relu()


def activation(name: Activation, slope: float, width: int, axis: int = -1) -> tuple[nn.Module, int]:
    """The layer, and the width of its output along `axis`, which crelu doubles."""
    makers: dict[Activation, Callable[[], nn.Module]] = {
        "linear": nn.Identity,
        "relu": nn.ReLU,
        "leaky_relu": lambda: nn.LeakyReLU(slope),
        "crelu": lambda: _ConcatenatedReLU(axis),
        "elu": nn.ELU,
        "selu": nn.SELU,
        "gelu": nn.GELU,
        "sigmoid": nn.Sigmoid,
        "swish": nn.SiLU,
        "softmax": lambda: nn.Softmax(axis),
        "softplus": nn.Softplus,
        "softsign": nn.Softsign,
        "tanh": nn.Tanh,
    }
    return makers[name](), width * (2 if name == "crelu" else 1)
