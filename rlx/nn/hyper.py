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
        self._schedules = {name: schedule for name, schedule in config.schedules.items() if schedule}
        self._positions = {name: position for position, name in enumerate([*self._starts, "warming_up"])}
        self._current: list[float] = []
        self.register_buffer("values", torch.zeros(len(self._positions)), persistent=False)
        self.advance(0.0, warming_up=False)

    def __getattr__(self, name: str) -> Any:
        position = self.__dict__.get("_positions", {}).get(name)
        return super().__getattr__(name) if position is None else self.values[position]

    def scheduled(self, progress: float) -> dict[str, float]:
        """The values that have a schedule, at this share of the run."""
        return {name: line.value(self._starts[name], progress) for name, line in self._schedules.items()}

    def advance(self, progress: float, warming_up: bool) -> None:
        current = [*(self._starts | self.scheduled(progress)).values(), float(warming_up)]
        if current != self._current:
            self._current = current
            self.values.copy_(torch.tensor(current))
