"""Logged trajectories, as arrays by node."""

import functools
from dataclasses import dataclass

import numpy as np

from rlx.core.spaces import Arrays


@dataclass(frozen=True, eq=False)
class Logs:
    values: Arrays
    """Each node that has data as float32 `[rows, width]` in raw units, with NaN where a value is missing.
    Every `next_X` of a logged X is here, and tunable values have a row for each step. Histories are not."""
    ends: np.ndarray
    """Each trajectory's exclusive end. Its rows follow one another with no gap."""

    def __len__(self) -> int:
        return int(self.ends[-1])

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], self.ends[:-1]])

    def trajectory(self, rows: np.ndarray) -> np.ndarray:
        return self.ends.searchsorted(rows, "right")

    def past(self, node: str, rows: np.ndarray, frames: int) -> np.ndarray:
        """The `frames` values before each row, oldest first and padded with the trajectory's first."""
        first = self.starts[self.trajectory(rows)]
        earlier = np.maximum(rows[..., None] + np.arange(-frames, 0), first[..., None])
        return self.values[node][earlier].reshape(*rows.shape, frames * self.values[node].shape[1])
