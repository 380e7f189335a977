"""A network written as lists of layers: a stream for each input, then layers over all of them joined.

Between layers a value is a vector `[width]`, tokens `[count, width]` or an image `[channels, height, width]`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from rlx.plugins.networks.blocks import Attention, GlobalPool, Residual, Stack, Swapped, Table, Tokens
from torch import Tensor, nn

from rlx.core import DenseConfig, InputError, Layer, register, settings, suggest
from rlx.nn import (
    Dropout,
    Feature,
    Features,
    Flatten,
    Network,
    Recurrent,
    Tensors,
    activation,
    dense,
    initialised,
)

Shape = tuple[int, ...]
_KINDS = ("image", "vector", "categories")
_FORMS = {1: "a vector", 2: "tokens", 3: "an image"}
# The ranks that a layer takes, where that is not all of them.
_RANKS = {"conv": (2, 3), "pool": (2, 3), "attention": (2,), "gru": (1,), "lstm": (1,), "embedding": ()}


@settings
class LayersConfig(DenseConfig):
    streams: dict[str, tuple[Layer, ...]]
    layers: tuple[Layer, ...]

    def sized_layers(self) -> Iterable[tuple[int, int]]:
        layers = itertools.chain(*self.streams.values(), self.layers)
        return [*(size for layer in layers for size in layer.sized_layers()), *super().sized_layers()]


class _Misfit(Exception):
    """A layer cannot take its input. The message completes "It ..."."""


def _sides(sides: Sequence[int], layer: Layer, stride: int) -> list[int]:
    assert layer.kernel is not None
    after = [(side + 2 * layer.padding - layer.kernel) // stride + 1 for side in sides]
    if min(after) < 1:
        raise _Misfit("would leave nothing. Use a smaller kernel")
    return after


def _window(layer: Any, shape: Shape, config: LayersConfig) -> tuple[nn.Module, Shape]:
    """A convolution or a pooling, over pixels or along tokens."""
    image = len(shape) == 3
    channels, sides = (shape[0], shape[1:]) if image else (shape[1], shape[:1])
    module: nn.Module
    if layer.kernel is None:
        return GlobalPool(layer.mode or "max"), (channels,)
    stride = layer.stride or (1 if layer.type == "conv" else layer.kernel)
    if layer.type == "conv":
        conv: Any = (nn.Conv2d if image else nn.Conv1d)(
            channels, layer.size, layer.kernel, stride, layer.padding
        )
        module, channels = initialised(conv, layer.init or config.init), layer.size
    elif 2 * layer.padding > layer.kernel:
        raise _Misfit("has padding over half its kernel. Lower that")
    else:
        pools = (nn.AvgPool1d, nn.AvgPool2d) if layer.mode == "mean" else (nn.MaxPool1d, nn.MaxPool2d)
        module = pools[image](layer.kernel, stride, layer.padding)
    after = _sides(sides, layer, stride)
    return (module, (channels, *after)) if image else (Swapped(module), (*after, channels))


def _plain(layer: Any, shape: Shape, config: LayersConfig, place: str) -> tuple[list[nn.Module], Shape]:
    """A layer's modules before its activation, and the shape that they give."""
    if len(shape) not in (ranks := _RANKS.get(layer.type, _FORMS)):
        forms = " or ".join(_FORMS[rank] for rank in ranks) or "a discrete input, as the first of its stream"
        mend = {
            "attention": ". Put a tokens layer before it",
            "gru": ". Flatten first",
            "lstm": ". Flatten first",
        }
        raise _Misfit(f"needs {forms}{mend.get(layer.type, '')}")
    flat = (math.prod(shape),)
    match layer.type:
        case "dense":
            before, shape = ([nn.Flatten()], flat) if len(shape) == 3 else ([], shape)
            made = initialised(nn.Linear(shape[-1], layer.size), layer.init or config.init)
            return [*before, made], (*shape[:-1], layer.size)
        case "conv" | "pool":
            module, shape = _window(layer, shape, config)
        case "tokens":
            module = tokens = Tokens(
                shape, layer.size, layer.kernel or max(1, min(shape[1:], default=1) // 6)
            )
            if not tokens.count:
                raise _Misfit("has patches larger than the image. Use a smaller kernel")
            shape = tokens.count, layer.size
        case "norm":
            over = shape if len(shape) == 3 else shape[-1:]
            module = nn.RMSNorm(list(over), 1e-6) if layer.mode == "rms" else nn.LayerNorm(list(over))
        case "dropout":
            module = Dropout(layer.rate)
        case "residual":
            inner, after = _build(layer.layers, shape, config, f"{place}.layers")
            if after != shape:
                raise _Misfit(f"must give that shape back, and its layers give {after}")
            module = Residual(inner)
        case "attention":
            if shape[1] % layer.heads:
                raise _Misfit(f"cannot share that width among {layer.heads} heads")
            module = Attention(shape[1], layer.heads)
        case "gru" | "lstm":
            module, shape = Recurrent(layer.type, shape[0], layer.size), (layer.size,)
        case "flatten":
            module, shape = nn.Flatten(), flat
        case _:
            return [], shape
    return [module], shape


def _build(
    layers: Sequence[Layer], shape: Shape, config: LayersConfig, place: str, first: int = 0
) -> tuple[list[nn.Module], Shape]:
    modules: list[nn.Module] = []
    for position, layer in enumerate(layers[first:], first):
        try:
            made, shape = _plain(layer, shape, config, f"{place}.{position}")
        except _Misfit as misfit:
            given = f"{_FORMS[len(shape)]} of shape {shape}"
            raise InputError(
                f"{place}.{position}, a {layer.type} layer, gets {given}. It {misfit}."
            ) from None
        modules += made
        if layer.type in ("dense", "conv", "activation"):
            axis, slope = -3 if len(shape) == 3 else -1, config.slope if layer.slope is None else layer.slope
            sizes = list(shape)
            nonlinearity, sizes[axis] = activation(
                layer.activation or config.activation, slope, sizes[axis], axis
            )
            modules.append(nonlinearity)
            shape = tuple(sizes)
    return modules, shape


class Stream(nn.Module):
    """The layers of one input, chosen by its name, or else by its kind."""

    def __init__(self, config: LayersConfig, name: str, feature: Feature) -> None:
        super().__init__()
        self.name = name
        key = name if name in config.streams else feature.kind
        layers = config.streams.get(key, ())
        first: list[nn.Module] = []
        self.one_hot, self.shape = None, feature.shape
        embeds = feature.kind == "categories" and bool(layers) and layers[0].type in ("embedding", "tokens")
        if embeds:
            assert layers[0].size is not None
            first, self.shape = [Table(feature.choices, layers[0].size)], (*feature.shape, layers[0].size)
        elif feature.kind == "categories":
            self.one_hot, self.shape = Flatten({name: feature}), (feature.flat_width,)
        elif feature.rows and layers and layers[0].type in ("conv", "pool", "tokens", "attention"):
            self.shape = feature.rows, feature.flat_width // feature.rows
            first = [nn.Unflatten(1, self.shape)]
        modules, self.shape = _build(
            layers, self.shape, config, f"For '{name}', network.streams.{key}", embeds
        )
        self.layers = Stack(first + modules)

    def forward(self, inputs: Tensors) -> Tensor:
        return self.layers(self.one_hot(inputs) if self.one_hot else inputs[self.name], inputs)


@register("layers")
class Layers(Network):
    """A list of layers for each input, and one for all of them joined."""

    Config = LayersConfig

    def __init__(self, config: LayersConfig, features: Features) -> None:
        super().__init__(config, features)
        # Only some agents' critics have the input `action`.
        for key in config.streams.keys() - (known := {*features, *_KINDS, "action"}):
            raise InputError(f"network.streams names '{key}', which is not an input. {suggest(key, known)}")
        streams = [Stream(config, name, feature) for name, feature in features.items()]
        self.streams = nn.ModuleList(streams)
        shapes = [stream.shape for stream in streams]
        # Tokens of one width join as more tokens. Anything else is flattened, unless it is alone.
        self.flattens = len(shapes) > 1 and any(len(each) != 2 or each[1] != shapes[0][1] for each in shapes)
        if self.flattens:
            shapes = [(math.prod(each),) for each in shapes]
        joined = sum(each[0] for each in shapes), *shapes[0][1:]
        modules, shape = _build(config.layers, joined, config, "network.layers")
        self.layers = Stack(modules)
        self.hidden, self.width = dense(config, math.prod(shape))

    def forward(self, inputs: Tensors) -> Tensor:
        parts = [stream(inputs).flatten(1) if self.flattens else stream(inputs) for stream in self.streams]
        return self.hidden(
            self.layers(parts[0] if len(parts) == 1 else torch.cat(parts, 1), inputs).flatten(1)
        )
