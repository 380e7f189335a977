"""The settings of the layers that network plugins share."""

import math
from typing import Annotated, Literal

from rlx.core.settings import Range, Settings, settings

Width = Annotated[int, Range(ge=1, le=16_384)]
Activation = Literal["relu", "tanh", "elu", "gelu", "swish"]


@settings
class DenseConfig(Settings):
    hidden: tuple[Width, ...]
    activation: Activation
    init: Literal["uniform", "orthogonal"]
    layer_norm: bool

    @property
    def gain(self) -> float | None:
        return math.sqrt(2) if self.init == "orthogonal" else None


@settings
class ConvConfig(DenseConfig):
    convs: Literal["auto"] | tuple[tuple[Width, Width, Width], ...]
    """Each layer's channels, kernel and stride."""
    image_width: Width
