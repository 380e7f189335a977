"""Layers that network plugins share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.core.network_config import Activation, ConvConfig, DenseConfig
from rlx.nn.inputs import Feature, Features, Tensors

_ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "swish": nn.SiLU,
}
_NATURE_CONVS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
_NATURE_MIN_SIDE = 36


def _initialise(layer: nn.Linear | nn.Conv2d, gain: float | None) -> None:
    if gain is not None and layer.bias is not None:
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)


def linear(inputs: int, outputs: int, gain: float | None = None) -> nn.Linear:
    """A linear layer: orthogonal with `gain` and no initial bias, or else as torch makes it."""
    layer = nn.Linear(inputs, outputs)
    _initialise(layer, gain)
    return layer


def dense(config: DenseConfig, width: int) -> tuple[nn.Sequential, int]:
    """The configured hidden layers for an input of `width`, and the width of their output."""
    layers = nn.Sequential()
    for hidden in config.hidden:
        layers.append(linear(width, hidden, config.gain))
        if config.layer_norm:
            layers.append(nn.LayerNorm(hidden))
        layers.append(_ACTIVATIONS[config.activation]())
        width = hidden
    return layers, width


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
            _initialise(conv, config.gain)
            self.layers.extend([conv, nn.ReLU()])
            channels = filters
        self.layers.extend(
            [nn.Flatten(), linear(channels * math.prod(sides), self.width, config.gain), nn.ReLU()]
        )

    def forward(self, inputs: Tensors) -> Tensor:
        return self.layers(inputs[self.name])
