"""Lines and bands, laid out for the macro in `parts.html`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
LARGE, SMALL = (540, 315), (360, 230)
_LEFT, _RIGHT_MARGIN, _TOP, _BOTTOM_MARGIN = 64, 20, 12, 45
_MOST_NAMES = 8
Names = Mapping[float, str] | None
"""An axis's ticks, where it shows a category."""


@dataclass
class Curve:
    colour: str
    x: np.ndarray
    middle: np.ndarray
    """The line has a gap wherever this is NaN."""
    band: np.ndarray | None = None
    """Its lower and upper edge, `[2, points]`."""
    name: str = ""
    """For the chart's key."""


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that span the range."""
    low, high = (low - 1, high + 1) if math.isclose(low, high) else (low, high)
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if (high - low) / (factor * power) <= 6)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


class _Axis:
    def __init__(self, parts: Sequence[Any], names: Names, pixels: tuple[int, int]) -> None:
        values = np.concatenate([np.ravel(part) for part in (*parts, list(names or ()))]).astype(float)
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        marks = _ticks(values.min(), values.max())
        self.span, self.pixels = marks[[0, -1]], pixels
        if names:
            self.span = np.array([values.min(), values.max()]) + np.ptp(marks) * np.array([-0.04, 0.04])
        shown = list(names.items())[:: math.ceil(len(names) / _MOST_NAMES)] if names else None
        self.ticks = [(self(at), text) for at, text in shown or zip(marks, map(_short, marks), strict=True)]

    def __call__(self, values: Any) -> Any:
        return np.interp(values, self.span, self.pixels).round(1)


def chart(
    x_label: str,
    y_label: str,
    curves: Sequence[Curve],
    size: tuple[int, int] = SMALL,
    x_from: float | None = None,
    x_names: Names = None,
    y_names: Names = None,
) -> dict[str, Any]:
    right, bottom = size[0] - _RIGHT_MARGIN, size[1] - _BOTTOM_MARGIN
    across = _Axis([*(each.x for each in curves), [] if x_from is None else x_from], x_names, (_LEFT, right))
    heights = [part for each in curves for part in (each.middle, each.band) if part is not None]
    up = _Axis(heights, y_names, (bottom, _TOP))

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{left:g},{top:g}" for left, top in zip(across(x), up(y), strict=True))

    def drawn(curve: Curve) -> dict[str, Any]:
        known = np.flatnonzero(np.isfinite(curve.middle))
        # A point alone is given twice, which draws it as a dot.
        runs = (
            np.repeat(run, 1 + (len(run) == 1))
            for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
        )
        x, band = curve.x[known], None if curve.band is None else curve.band[:, known]
        return {
            "colour": curve.colour,
            "lines": [points(curve.x[run], curve.middle[run]) for run in runs],
            "band": band is not None and points(np.append(x, x[::-1]), np.append(band[0], band[1, ::-1])),
        }

    return {
        "size": size,
        "box": {"left": _LEFT, "right": right, "top": _TOP, "bottom": bottom},
        "x_label": x_label,
        "y_label": y_label,
        "x_ticks": across.ticks,
        "y_ticks": up.ticks,
        "curves": list(map(drawn, curves)),
        "key": {curve.name: curve.colour for curve in curves if curve.name},
    }
