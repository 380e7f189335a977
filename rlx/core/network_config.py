"""The settings of the layers that network plugins share."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Annotated, Literal

from rlx.core.settings import NonNegative, Range, Settings, settings

_MOST_WEIGHTS = 10**9
Width = Annotated[int, Range(ge=1, le=16_384)]
Activation = Literal[
    "linear",
    "relu",
    "leaky_relu",
    "crelu",
    "elu",
    "selu",
    "gelu",
    "sigmoid",
    "swish",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
]
Init = Literal[
    "uniform", "orthogonal", "xavier_uniform", "xavier_normal", "he_uniform", "he_normal", "normal", "zeros"
]


@settings
class DenseConfig(Settings):
    hidden: tuple[Width, ...]
    activation: Activation
    slope: NonNegative = 0.01
    init: Init
    layer_norm: bool

    def __post_init__(self) -> None:
        # From the settings alone: building such a network would take minutes, and then all the memory.
        pairs = itertools.pairwise(self.sized_layers())
        if (weights := sum(before * width * reach for (before, _), (width, reach) in pairs)) > _MOST_WEIGHTS:
            raise ValueError(
                f"its layers have {weights:,} weights or more, and the limit is {_MOST_WEIGHTS:,}. "
                "Use fewer or narrower layers"
            )

    def sized_layers(self) -> Iterable[tuple[int, int]]:
        """Each layer's width, and how many weights it has for each pair of an input and an output."""
        return [(width, 1) for width in self.hidden]


@settings
class ConvConfig(DenseConfig):
    convs: Literal["auto"] | tuple[tuple[Width, Width, Width], ...]
    """Each layer's channels, kernel and stride."""
    image_width: Width

    def sized_layers(self) -> Iterable[tuple[int, int]]:
        convs = () if self.convs == "auto" else self.convs
        return [(1, 1), *((channels, kernel**2) for channels, kernel, _ in convs), *super().sized_layers()]


# For each type of layer, the keys that it needs and those that it may have.
_LAYER_KEYS = {
    "dense": (("size",), ("activation", "slope", "init")),
    "conv": (("size", "kernel"), ("stride", "padding", "activation", "slope", "init")),
    "pool": ((), ("kernel", "stride", "padding", "mode")),
    "embedding": (("size",), ()),
    "tokens": (("size",), ("kernel",)),
    "norm": ((), ("mode",)),
    "dropout": (("rate",), ()),
    "residual": (("layers",), ()),
    "attention": ((), ("heads",)),
    "activation": (("activation",), ("slope",)),
    "flatten": ((), ()),
    "gru": (("size",), ()),
    "lstm": (("size",), ()),
}
_MODES = {"pool": (None, "max", "mean"), "norm": (None, "layer", "rms")}


@settings
class Layer(Settings):
    """One entry of a layer list."""

    type: Literal[*_LAYER_KEYS]  # type: ignore[valid-type]
    size: Width | None = None
    kernel: Width | None = None
    stride: Width | None = None
    padding: Annotated[int, Range(ge=0, le=1024)] = 0
    activation: Activation | None = None
    slope: NonNegative | None = None
    init: Init | None = None
    mode: str | None = None
    rate: Annotated[float, Range(ge=0, lt=1)] | None = None
    heads: Width = 1
    layers: "tuple[Layer, ...]" = ()

    def __post_init__(self) -> None:
        needed, optional = _LAYER_KEYS[self.type]
        keys = dataclasses.fields(self)[1:]
        given = [key.name for key in keys if getattr(self, key.name) != key.default]
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"a {self.type} layer needs {' and '.join(missing)}")
        if extra := [name for name in given if name not in needed + optional]:
            takes = ", ".join(needed + optional) or "nothing"
            raise ValueError(f"a {self.type} layer has no {extra[0]}. It takes {takes}")
        if self.mode not in (modes := _MODES.get(self.type, (None,))):
            raise ValueError(f"a {self.type} layer's mode is {' or '.join(map(str, modes[1:]))}")

    def sized_layers(self) -> Iterable[tuple[int, int]]:
        """As `DenseConfig.sized_layers`, for this layer and those inside it."""
        own = [(self.size, self.kernel or 1)] if self.size else []
        return [*own, *(size for layer in self.layers for size in layer.sized_layers())]
