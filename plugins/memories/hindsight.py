"""Hindsight experience replay (Andrychowicz et al. 2017)."""

from typing import Any, Literal

import numpy as np
from rlx.plugins.memories.frames import refilled
from rlx.plugins.memories.replay import Replay, ReplayConfig

from rlx.core import Arrays, Fraction, InputError, MemorySpec, register, settings

_DESIRED, _ACHIEVED = "obs.desired_goal", "next_obs.achieved_goal"
_GOING_ON = -1


@settings
class HindsightConfig(ReplayConfig):
    share: Fraction
    goal: Literal["future", "final"]


@register("hindsight")
class Hindsight(Replay):
    """Replay in which a share of the rows pretend that their goal was one that the episode later reached."""

    Config = HindsightConfig

    def __init__(self, config: HindsightConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        if spec.judge is None:
            raise InputError(
                "memory=hindsight needs a goal env: a Dict observation with achieved_goal and desired_goal, "
                "and a compute_reward method, whose rewards and goals no wrapper, preprocessing or action "
                "repeat changes. Or use memory=replay."
            )
        if self.length > 1 or any(name.startswith("state.") for name in spec.chunk):
            raise InputError(
                "memory=hindsight changes single rows, so it suits no sequence or recurrent network."
            )
        self.config, self.judge = config, spec.judge
        self.goals = [name for name in spec.chunk if f"{name}.".startswith(f"{_DESIRED}.")]
        self.ends = np.zeros(self.size, np.int64)
        """For each place, the number of its episode's last transition."""
        self.starts = np.arange(self.envs)
        """For each copy, the number of its episode's first."""

    def _end_episode(self, number: int) -> None:
        env = number % self.envs
        episode = np.arange(max(self.starts[env], self.oldest + env), number + 1, self.envs)
        self.ends[episode % self.capacity] = number
        self.starts[env] = number + self.envs

    def add(self, chunk: Arrays) -> None:
        first = self.added
        super().add(chunk)
        self.ends[np.arange(first, self.added) % self.capacity] = _GOING_ON
        for number in (first + np.flatnonzero(chunk["terminated"] | chunk["truncated"])).tolist():
            self._end_episode(number)

    def cut_episodes(self, copies: list[int]) -> None:
        super().cut_episodes(copies)
        for env in copies if self.added else ():
            self._end_episode(self.added - self.envs + env)

    def draw(self, count: int, sequences: int) -> Arrays:
        numbers = self.rng.integers(self.oldest, self.added, (count, 1, sequences))
        changed = self.rng.random(numbers.shape) < self.config.share
        batch = self.gather(numbers, single=changed)
        if not changed.any():
            return batch
        numbers = numbers[changed]
        ends = self.ends[numbers % self.capacity]
        ahead = (np.where(ends == _GOING_ON, self.added - 1, ends) - numbers) // self.envs
        if self.config.goal == "future":
            ahead = self.rng.integers(0, ahead + 1)
        places = (numbers + self.envs * ahead) % self.capacity
        for name in self.goals:
            goal = self.take(name.replace(_DESIRED, _ACHIEVED, 1), places)
            batch[name][changed] = batch[f"next_{name}"][changed] = goal
        arrived = {name[5:]: values[changed] for name, values in batch.items() if name.startswith("next_")}
        batch["reward"][changed, 0], terminated = self.judge(arrived)
        if terminated is not None:
            batch["terminated"][changed] = terminated
        return batch

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"ends": self.ends[: self.added], "starts": self.starts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.ends, self.starts = refilled(self.ends, state["ends"]), state["starts"].copy()
