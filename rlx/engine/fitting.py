"""The one loop, for an agent that fits a model to logs: its steps are updates, and it scores itself."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from rlx.core.memory import Memory
from rlx.core.spaces import Arrays
from rlx.core.state import Stateful
from rlx.engine.config import LoopConfig
from rlx.engine.episodes import Episodes
from rlx.engine.learner import Learner
from rlx.engine.loop import Trainer, Watcher
from rlx.engine.step import Step


class _Counter(Stateful):
    """Stands in for the collector."""

    filled, restarted = 0, ()

    def __init__(self, stride: int) -> None:
        self.stride, self.steps, self.episodes = stride, 0, Episodes(0)

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        if stopping():
            return None
        self.steps += self.stride
        return {}


class FitTrainer(Trainer):
    """The agent has `validate()`, which gives its scores, and `stalled`, which ends the run early."""

    agent: Any

    @property
    def steps(self) -> list[Step]:
        return self.learner.steps

    @property
    def done(self) -> bool:
        return super().done or self.agent.stalled

    def rebudgeted(self) -> None:
        if self.agent.stalled:
            self.agent.stale.zero_()

    def scores(self, watcher: Watcher) -> dict[str, float]:
        return self.agent.validate()


def make_fit_trainer(
    config: LoopConfig, agent: Any, make_memory: Callable[[np.random.Generator], Memory], device: torch.device
) -> FitTrainer:
    drawing, learning = np.random.default_rng(config.seed).spawn(2)
    learner = Learner(agent.to(device), 1, device, config.precision)
    learner.attach(make_memory(drawing), next(make_memory(np.random.default_rng(0)).batches(1)), learning)
    return FitTrainer(config, cast(Any, _Counter(learner.rows)), learner, cast(Any, None))
