"""What a network plugin provides."""

from typing import ClassVar

from torch import Tensor, nn

from rlx.core.settings import Settings
from rlx.nn.inputs import Features, Tensors


class Network(nn.Module):
    """Maps named features to `[batch, width]`. The agent puts its own output layer on top."""

    kind: ClassVar[str] = "network"
    Config: ClassVar[type[Settings]] = Settings

    width: int

    def __init__(self, config: Settings, features: Features) -> None:
        super().__init__()

    def forward(self, inputs: Tensors) -> Tensor:
        raise NotImplementedError
