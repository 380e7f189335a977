"""Layers that network plugins share."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.core.network_config import ConvConfig, DenseConfig, Init
from rlx.nn.activations import activation
from rlx.nn.inputs import Feature, Features, Tensors
from rlx.ops.noise import Noise

Weighted = TypeVar("Weighted", nn.Linear, nn.Conv1d, nn.Conv2d)

_INITIALISERS: dict[Init, Callable[[Tensor], Tensor]] = {
    "xavier_uniform": nn.init.xavier_uniform_,
    "xavier_normal": nn.init.xavier_normal_,
    "he_uniform": nn.init.kaiming_uniform_,
    "he_normal": nn.init.kaiming_normal_,
    "normal": partial(nn.init.normal_, std=0.02),
    "zeros": nn.init.zeros_,
}
_NATURE_CONVS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_NATURE_MIN_SIDE = 36


def initialised(layer: Weighted, init: Init, gain: float = math.sqrt(2)) -> Weighted:
    """`uniform` leaves the layer as torch made it. The others zero its bias, and `gain` is orthogonal's."""
    if init != "uniform" and layer.bias is not None:
        _INITIALISERS.get(init, partial(nn.init.orthogonal_, gain=gain))(layer.weight)
        nn.init.zeros_(layer.bias)
    return layer


def linear(inputs: int, outputs: int, gain: float | None = None) -> nn.Linear:
    """A linear layer: orthogonal with `gain` and no initial bias, or else as torch makes it."""
    layer = nn.Linear(inputs, outputs)
    return layer if gain is None else initialised(layer, "orthogonal", gain)


def dense(config: DenseConfig, width: int) -> tuple[nn.Sequential, int]:
    """The configured hidden layers for an input of `width`, and the width of their output."""
    layers = nn.Sequential()
    for hidden in config.hidden:
        layers.append(initialised(nn.Linear(width, hidden), config.init))
        if config.layer_norm:
            layers.append(nn.LayerNorm(hidden))
        nonlinearity, width = activation(config.activation, config.slope, hidden)
        layers.append(nonlinearity)
    return layers, width


class Dropout(nn.Module):
    """Draws from the update's noise, so that compiled and eager runs drop the same units."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.noise: Noise | None = None

    def forward(self, values: Tensor) -> Tensor:
        if self.noise is None or not self.training:
            return values
        return values * (self.noise.uniform(*values.shape) >= self.rate) / (1 - self.rate)


@contextlib.contextmanager
def dropping_out(module: nn.Module, noise: Noise) -> Iterator[None]:
    layers = {layer: layer.noise for layer in module.modules() if isinstance(layer, Dropout)}
    for layer in layers:
        layer.noise = noise
    try:
        yield
    finally:
        for layer, before in layers.items():
            layer.noise = before


class Flatten(nn.Module):
    """Joins features into one vector, with categories one-hot."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.features = features
        self.width = sum(feature.flat_width for feature in features.values())

    def forward(self, inputs: Tensors) -> Tensor:
        parts = []
        for name, feature in self.features.items():
            values = inputs[name]
            if feature.kind != "categories":
                parts.append(values.flatten(1))
            for column, choices in enumerate(feature.choices):
                parts.append((values[:, column, None] == torch.arange(choices, device=values.device)).float())
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class ConvEncoder(nn.Module):
    """Convolutions and a dense layer over one image: Mnih et al. 2015's, or a smaller set if it is small."""

    def __init__(self, config: ConvConfig, name: str, feature: Feature) -> None:
        super().__init__()
        self.name = name
        self.width = config.image_width
        channels, *sides = feature.shape
        small = config.convs == "auto" and min(sides) < _NATURE_MIN_SIDE
        stride = 2 if max(sides) > 12 else 1
        automatic = ((16, 3, stride), (32, 3, stride)) if small else _NATURE_CONVS
        self.layers = nn.Sequential()
        for filters, kernel, stride in automatic if config.convs == "auto" else config.convs:
            sides = [(side + 2 * small - kernel) // stride + 1 for side in sides]
            if min(sides) < 1:
                raise InputError(
                    f"network.convs shrinks '{name}', of shape {feature.shape}, to nothing. "
                    "Use smaller kernels or strides, or network.convs=auto."
                )
            conv = nn.Conv2d(channels, filters, kernel, stride, padding=int(small))
            self.layers.extend([initialised(conv, config.init), nn.ReLU()])
            channels = filters
        last = initialised(nn.Linear(channels * math.prod(sides), self.width), config.init)
        self.layers.extend([nn.Flatten(), last, nn.ReLU()])

    def forward(self, inputs: Tensors) -> Tensor:
        # oneDNN's gradient for the first layer is several times as quick in this layout.
        return self.layers(inputs[self.name].contiguous(memory_format=torch.channels_last))
