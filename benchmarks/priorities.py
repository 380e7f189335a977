"""The time to draw 256 of a million prioritized transitions and to update their priorities.

python benchmarks/priorities.py
"""

import statistics
import timeit

import numpy as np
from rlx.plugins.memories.prioritized import Prioritized, PrioritizedConfig

from rlx.core import MemorySpec

ROWS, BATCH = 1_000_000, 256


def main() -> None:
    rng = np.random.default_rng(0)
    obs, flags = rng.random((ROWS, 1, 4), np.float32), np.zeros((ROWS, 1), bool)
    chunk = {"obs": obs, "next_obs": obs, "action": obs[..., :1], "reward": obs[..., 0]}
    chunk |= {"terminated": flags, "truncated": flags}
    memory = Prioritized(PrioritizedConfig(capacity=ROWS), MemorySpec(chunk, BATCH, 1, ROWS), rng)
    memory.add(chunk)
    priorities, errors = memory.priorities, rng.exponential(size=BATCH)
    priorities.set(np.arange(ROWS), rng.exponential(size=ROWS))

    def alone() -> None:
        priorities.set(priorities.draw(BATCH, rng, 0.4)[0], errors)

    def with_rows() -> None:
        next(memory.batches(1))
        memory.prioritize(errors)

    for name, work in {"The priorities alone": alone, "With the rows of the batch": with_rows}.items():
        print(f"{name}: {statistics.median(timeit.repeat(work, number=1000, repeat=7)):.3f} ms")


if __name__ == "__main__":
    main()
