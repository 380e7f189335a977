"""The memory of off-policy agents."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil

from rlx.core import Arrays, Count, InputError, Memory, MemorySpec, Settings, register, settings

# Batches are gathered together, up to this size, because NumPy's cost is mostly per call.
_GATHER_BYTES = 1 << 20


@settings
class ReplayConfig(Settings):
    capacity: Count


@register("replay")
class Replay(Memory):
    """The latest transitions, drawn uniformly, with n-step windows."""

    Config = ReplayConfig
    replays = True

    def __init__(self, config: ReplayConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        chunk_steps, self.envs = spec.chunk["reward"].shape
        chunk_rows = chunk_steps * self.envs
        if config.capacity < chunk_rows:
            raise InputError(
                f"memory.capacity={config.capacity} cannot hold one rollout of {chunk_rows} steps. "
                "Raise it, or lower agent.rollout_steps or env.num_envs."
            )
        # A ring with the env copies interleaved: a transition's successor lies `envs` rows on.
        self.capacity = config.capacity // self.envs * self.envs
        self.added = 0
        self.row_bytes = sum(values[0, 0].nbytes for values in spec.chunk.values())
        reachable = math.ceil(spec.total_steps / chunk_rows) * chunk_rows if spec.total_steps else math.inf
        rows = int(min(self.capacity, reachable))
        if rows * self.row_bytes > (ram := psutil.virtual_memory().total):
            raise InputError(
                f"The replay memory needs {rows * self.row_bytes / 1e9:,.1f} GB and this machine has "
                f"{ram / 1e9:.1f} GB. Set memory.capacity={ram // 2 // self.row_bytes} or less."
            )
        self.rows = {name: np.zeros((rows, *part.shape[2:]), part.dtype) for name, part in spec.chunk.items()}

    def add(self, chunk: Arrays) -> None:
        count = chunk["reward"].size
        places = np.arange(self.added, self.added + count) % self.capacity
        for name, values in chunk.items():
            self.rows[name][places] = values.reshape(count, *values.shape[2:])
        self.added += count

    def batches(self, count: int) -> Iterator[Arrays]:
        size = self.spec.batch_size
        together = max(1, _GATHER_BYTES // (size * self.row_bytes))
        for done in range(0, count, together):
            shape = (min(together, count - done), size)
            gathered = self.gather(self.rng.integers(max(0, self.added - self.capacity), self.added, shape))
            for index in range(shape[0]):
                yield {name: values[index] for name, values in gathered.items()}

    def gather(self, starts: np.ndarray) -> Arrays:
        """The windows that begin at `starts`, which count transitions since the run began."""
        window = starts[..., None] + self.envs * np.arange(self.spec.n_step)
        places = np.minimum(window, self.added - 1) % self.capacity
        # A window stops at the end of its episode, and at the newest transition.
        inside = window < self.added
        if self.spec.n_step > 1:
            ended = self.rows["terminated"][places[..., :-1]] | self.rows["truncated"][places[..., :-1]]
            inside[..., 1:] &= ~np.logical_or.accumulate(ended, axis=-1)
        steps = inside.sum(-1)
        first, last = places[..., 0], (starts + self.envs * (steps - 1)) % self.capacity
        batch = {
            name: values.take(
                last if name.startswith("next_") or name in ("terminated", "truncated") else first, 0
            )
            for name, values in self.rows.items()
        }
        return batch | {"reward": self.rows["reward"][places] * inside, "steps": steps.astype(np.float32)}

    def cut_episodes(self, copies: list[int]) -> None:
        if self.added:
            self.rows["truncated"][(self.added - self.envs + np.array(copies, int)) % self.capacity] = True

    def full_bytes(self) -> int:
        return sum(values.nbytes for values in self.rows.values())

    def state_dict(self) -> dict[str, Any]:
        filled = {name: values[: self.added] for name, values in self.rows.items()}
        return {"rng": self.rng.bit_generator.state, "added": self.added, "rows": filled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.added = state["added"]
        for name, values in state["rows"].items():
            if len(values) >= len(self.rows[name]):
                self.rows[name] = values
            else:
                self.rows[name][: len(values)] = values
