"""How near predictions of one column are to the logs.

Two values of a category are 1 apart unless they are the same. So its MAE and MSE are the share of wrong
choices, and its Wasserstein distance is the total variation.
"""

import numpy as np
from scipy import special, stats

from rlx.graph.spec import Column

Measures = dict[str, float | None]
_LEAST_SPREAD = 1e-3


def gaps(column: Column, predicted: np.ndarray, logged: np.ndarray) -> np.ndarray:
    return (predicted != logged).astype(float) if column.values else np.abs(predicted.astype(float) - logged)


def shares(column: Column, values: np.ndarray) -> np.ndarray:
    """Of each of a category's values, along the first axis."""
    return (values[..., None] == np.array(column.values, np.float32)).mean(0)


def consensus(column: Column, samples: np.ndarray) -> np.ndarray:
    """Along the first axis: the mean, or the commonest choice."""
    if column.values:
        return np.array(column.values, np.float32)[shares(column, samples).argmax(-1)]
    return samples.mean(0, dtype=float)


def measure(
    column: Column, logged: np.ndarray, point: np.ndarray, samples: np.ndarray, log_prob: np.ndarray | None
) -> Measures:
    """`samples` is `[draws, rows]`, and the rest `[rows]`."""
    errors, drawn = gaps(column, point, logged), samples.ravel()
    if column.values:
        distance = np.abs(shares(column, drawn) - shares(column, logged)).sum() / 2
    else:
        distance = gaps(column, np.sort(drawn), np.sort(logged).repeat(len(samples))).mean()
    found = {
        "mae": errors.mean(),
        "mse": np.square(errors).mean(),
        "log_likelihood": np.nan if log_prob is None else log_prob.mean(),
        "wasserstein": distance,
    }
    return {name: float(value) if np.isfinite(value) else None for name, value in found.items()}


def _normal(logged: np.ndarray, mean: np.ndarray, std: np.ndarray, pitch: float) -> np.ndarray:
    """The log density, or on a grid the log mass of the logged value's cell."""
    std = np.maximum(std, pitch / 4 or _LEAST_SPREAD * (logged.std() or 1))
    if not pitch:
        return stats.norm.logpdf(logged, mean, std)
    near, far = (special.log_ndtr((side * pitch / 2 - np.abs(logged - mean)) / std) for side in (1, -1))
    return near + np.log1p(-np.exp(far - near))


def log_prob_of_samples(column: Column, logged: np.ndarray, samples: np.ndarray, pitch: float) -> np.ndarray:
    """Under a Gaussian fitted to each row's samples, or their counts with one more shared out."""
    if column.values:
        return np.log(((samples == logged).sum(0) + 1 / len(column.values)) / (len(samples) + 1))
    return _normal(logged, samples.mean(0, dtype=float), samples.std(0, dtype=float, ddof=1), pitch)


def log_prob_of_holding(
    column: Column, logged: np.ndarray, held: np.ndarray, steps: np.ndarray, pitch: float
) -> np.ndarray:
    """Of the held value, given the spread that its errors have after that many `steps`."""
    errors = gaps(column, held, logged)
    mean_square = np.bincount(steps, np.square(errors))[steps] / np.bincount(steps)[steps]
    if column.values:
        return np.log(np.where(errors, mean_square / max(len(column.values) - 1, 1), 1 - mean_square))
    return _normal(logged, held, np.sqrt(mean_square), pitch)
