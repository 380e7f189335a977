"""A memory takes chunks of experience and gives batches. Its attributes are checkpointed for you."""

from collections.abc import Iterator

import numpy as np

from rlx.core import Arrays, Count, Memory, MemorySpec, Settings, register, settings


@settings
class TemplateNameMemoryConfig(Settings):
    capacity: Count


@register("template_name")
class TemplateNameMemory(Memory):
    """A reservoir: an even sample of all the transitions so far."""

    Config = TemplateNameMemoryConfig
    replays = True

    def __init__(self, config: TemplateNameMemoryConfig, spec: MemorySpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        self.config = config
        self.seen = 0
        self.rows = {
            name: np.zeros((config.capacity, *values.shape[2:]), values.dtype)
            for name, values in spec.chunk.items()
        }

    def add(self, chunk: Arrays) -> None:
        """Each field of the chunk is `[time, env, ...]`."""
        for index in np.ndindex(chunk["reward"].shape):
            place = self.seen if self.seen < self.config.capacity else self.rng.integers(self.seen + 1)
            self.seen += 1
            if place < self.config.capacity:
                for name, values in chunk.items():
                    self.rows[name][place] = values[index]

    def batches(self, count: int) -> Iterator[Arrays]:
        size = self.spec.batch_size
        for _ in range(count):
            picked = self.rng.integers(min(self.seen, self.config.capacity), size=size)
            batch = {name: values[picked] for name, values in self.rows.items()}
            # An agent takes windows of up to n_step rewards. These are all one step long.
            reward = np.zeros((size, self.spec.n_step), np.float32)
            reward[:, 0] = batch["reward"]
            yield batch | {"reward": reward, "steps": np.ones(size, np.float32)}

    def full_bytes(self) -> int:
        return sum(values.nbytes for values in self.rows.values())
