"""The statistics of Agarwal et al. 2021, "Deep RL at the Edge of the Statistical Precipice".

Scores come in strata, one for each env, and each score is one run. Bootstraps resample the runs within
each stratum, from a fixed seed, so the same runs always give the same answer.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Strata = Sequence[np.ndarray]
RESAMPLES = 10_000
_BOUNDS = (2.5, 97.5)


def iqm(scores: ArrayLike) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    ordered = np.sort(scores, axis=-1)
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(-1)


def iqm_interval(strata: Strata, resamples: int = RESAMPLES) -> np.ndarray:
    """The 95% percentile interval, as a first axis of two. Runs are the last axis of each stratum."""
    rng = np.random.default_rng(0)
    drawn = [runs[..., rng.integers(runs.shape[-1], size=(resamples, runs.shape[-1]))] for runs in strata]
    return np.percentile(iqm(np.concatenate(drawn, -1)), _BOUNDS, axis=-1)


def _wins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return (ours[:, None] > theirs) + 0.5 * (ours[:, None] == theirs)


def beats(ours: Strata, theirs: Strata) -> float:
    """The chance that a run of ours scores above one of theirs in the same env. A tie counts as half."""
    return float(np.mean([_wins(*pair).mean() for pair in zip(ours, theirs, strict=True)]))


def beats_interval(ours: Strata, theirs: Strata) -> np.ndarray:
    rng, chances = np.random.default_rng(0), []
    for pair in zip(ours, theirs, strict=True):
        # A resample is the share of draws that each run gets.
        left, right = (
            rng.multinomial(len(runs), [1 / len(runs)] * len(runs), RESAMPLES // 5) / len(runs)
            for runs in pair
        )
        chances.append((left @ _wins(*pair) * right).sum(1))
    return np.percentile(np.mean(chances, 0), _BOUNDS)
