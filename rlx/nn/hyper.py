"""Float hyperparameters as tensors, so that a schedule or a whole sweep shares one compilation."""

from typing import Any

import torch
from torch import Tensor, nn

from rlx.core.agent_config import AgentConfig


class Hyper(nn.Module):
    """Each float of an agent's config as a scalar tensor at its scheduled value: `hp.lr`, `hp.gamma`.

    `hp.warming_up` is 1 until learning starts, and 0 after.
    """

    values: Tensor

    def __init__(self, config: AgentConfig) -> None:
        super().__init__()
        self._starts = config.floats()
        self.scheduled = config.scheduled
        self._positions = {name: position for position, name in enumerate([*self._starts, "warming_up"])}
        self._current: tuple[dict[str, float], bool] | None = None
        self.register_buffer("values", torch.zeros(len(self._positions)), persistent=False)
        self.advance(0.0, warming_up=False)

    def __getattr__(self, name: str) -> Any:
        position = self.__dict__.get("_positions", {}).get(name)
        return super().__getattr__(name) if position is None else self.values[position]

    def advance(self, progress: float, warming_up: bool) -> None:
        if (current := (self.scheduled(progress), warming_up)) != self._current:
            self._current = current
            self.values.copy_(torch.tensor([*(self._starts | current[0]).values(), float(warming_up)]))
