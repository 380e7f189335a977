"""The memory of off-policy agents."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from rlx.plugins.memories.frames import Frames, refilled
from rlx.plugins.memories.sequences import as_batches, carried, sequence_length

from rlx.core import (
    Arrays,
    Count,
    InputError,
    Memory,
    MemorySpec,
    Range,
    Settings,
    register,
    settings,
    usable_ram,
)

# Batches are gathered together, up to this size, because NumPy's cost is mostly per call.
_GATHER_BYTES = 1 << 20
# An observation leaf of this size is worth storing once, though finding its frames takes time.
_LARGE_BYTES = 1024


@settings
class ReplayConfig(Settings):
    capacity: Count
    sequence: Literal["auto"] | Annotated[int, Range(ge=1, le=256)] = "auto"


@register("replay")
class Replay(Memory):
    """The latest transitions, drawn uniformly, with n-step windows.

    A transition's number counts those before it since the run began, and its place is that in the ring.
    """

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
        self.length = sequence_length(config.sequence, spec)
        step = {name: values[0] for name, values in spec.chunk.items()}
        self.together = max(1, _GATHER_BYTES // (spec.batch_size * sum(v[0].nbytes for v in step.values())))
        depths = {
            name: spec.stacked.get(name, 1)
            for name, values in step.items()
            if f"next_{name}" in step and values[0].nbytes >= _LARGE_BYTES
        }
        plain = {name: values for name, values in step.items() if name.removeprefix("next_") not in depths}
        self.row_bytes = sum(values[0].nbytes for values in plain.values())
        self.row_bytes += sum(Frames.row_bytes(step[name], depth) for name, depth in depths.items())
        reachable = math.ceil(spec.total_steps / chunk_rows) * chunk_rows if spec.total_steps else math.inf
        self.size = int(min(self.capacity, reachable))
        if self.full_bytes() > (ram := usable_ram()):
            raise InputError(
                f"The replay memory needs {self.full_bytes() / 1e9:,.1f} GB and this machine has "
                f"{ram / 1e9:.1f} GB. Set memory.capacity={ram // 2 // self.row_bytes} or less."
            )
        self.rows = {name: np.zeros((self.size, *v.shape[1:]), v.dtype) for name, v in plain.items()}
        self.frames = {name: Frames(step[name], n, self.size, self.capacity) for name, n in depths.items()}

    @property
    def oldest(self) -> int:
        return max(0, self.added - self.capacity)

    def add(self, chunk: Arrays) -> None:
        count = chunk["reward"].size
        places = np.arange(self.added, self.added + count) % self.capacity
        for name, values in self.rows.items():
            values[places] = chunk[name].reshape(count, *values.shape[1:])
        self._add_frames(chunk, self.added)
        self.added += count

    def _add_frames(self, chunk: Arrays, number: int) -> None:
        for name, frames in self.frames.items():
            for step, pair in enumerate(zip(chunk[name], chunk[f"next_{name}"], strict=True)):
                frames.add(*pair, number + step * self.envs)

    def batches(self, count: int) -> Iterator[Arrays]:
        for done in range(0, count, self.together):
            yield from as_batches(
                self.draw(min(self.together, count - done), self.spec.batch_size // self.length)
            )

    def draw(self, count: int, sequences: int) -> Arrays:
        """`count` batches, with every field as `[count, time, sequence, ...]`."""
        return self.gather(self.rng.integers(self.oldest, self.added, (count, 1, sequences)))

    def take(self, name: str, places: np.ndarray) -> np.ndarray:
        if name in self.rows:
            return self.rows[name].take(places, 0)
        return self.frames[name.removeprefix("next_")].take(places, name.startswith("next_"))

    def _ended(self, places: np.ndarray) -> np.ndarray:
        return self.rows["terminated"][places] | self.rows["truncated"][places]

    def gather(self, numbers: np.ndarray, single: np.ndarray | None = None) -> Arrays:
        """The sequences that begin at `numbers`. Where `single` is true, a row's window is one step."""
        if self.length > 1:
            # One that passes the newest transition goes on from the oldest, so all are equally likely.
            numbers = numbers + self.envs * np.arange(self.length)[:, None]
            numbers = self.oldest + (numbers - self.oldest) % (self.added - self.oldest)
        first = last = numbers % self.capacity
        steps = np.ones(numbers.shape, int)
        if self.spec.n_step == 1:
            reward = self.rows["reward"][first][..., None]
        else:
            window = numbers[..., None] + self.envs * np.arange(self.spec.n_step)
            places = np.minimum(window, self.added - 1) % self.capacity
            # A window stops at the end of its episode, and at the newest transition.
            inside = window < self.added
            inside[..., 1:] &= ~np.logical_or.accumulate(self._ended(places[..., :-1]), axis=-1)
            if single is not None:
                inside[single, 1:] = False
            steps, reward = inside.sum(-1), self.rows["reward"][places] * inside
            last = (numbers + self.envs * (steps - 1)) % self.capacity
        batch = {
            name: self.take(name, last if name.startswith(("next_", "terminated", "truncated")) else first)
            for name in self.spec.chunk
        }
        if self.length > 1:
            batch["carry"] = carried(numbers, self._ended(first), self.envs)
            batch["next_carry"] = carried(numbers + self.envs * (steps - 1), self._ended(last), self.envs)
        return batch | {"reward": reward, "steps": steps.astype(np.float32)}

    def cut_episodes(self, copies: list[int]) -> None:
        if self.added:
            self.rows["truncated"][(self.added - self.envs + np.array(copies, int)) % self.capacity] = True

    def full_bytes(self) -> int:
        return self.size * self.row_bytes

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "added": self.added,
            "rows": {name: values[: self.added] for name, values in self.rows.items()},
            "frames": {name: frames.saved(self.added) for name, frames in self.frames.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.added, rows = state["added"], state["rows"]
        self.rows = {name: refilled(values, rows[name]) for name, values in self.rows.items()}
        if "frames" in state:
            for name, frames in self.frames.items():
                frames.restore(state["frames"][name])
        elif self.frames:  # A checkpoint of format 1 holds every observation whole.
            for number in range(self.oldest, self.added, self.envs):
                place = number % self.capacity
                self._add_frames(
                    {name: v[None, place : place + self.envs] for name, v in rows.items()}, number
                )
