"""A comparison as one HTML file with its charts inside."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rlx.app.compare import statistics, tables
from rlx.app.compare.analysis import Comparison, Row
from rlx.io.run_folder import write_atomically

# Okabe and Ito's colours, which stay apart for colour-blind readers. Groups past these get no curve.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_AXES = {"step": "env steps", "time/train_seconds": "seconds of training"}
_POINTS, _RESAMPLES = 60, 500
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 520, 12, 270


@dataclass
class _Curve:
    colour: str
    x: np.ndarray
    middle: np.ndarray
    band: np.ndarray


def _curves(row: Row, colour: str, metric: str) -> dict[str, _Curve]:
    """The IQM over the runs' evaluations, or their training episodes if they have too few of those."""
    logs = [[line for line, _ in entry.folder.read_metrics()] for entry in row.runs]
    evaluated = all(sum(f"eval/{metric}" in line for line in lines) > 1 for lines in logs)
    key = f"eval/{metric}" if evaluated else f"train/{metric}"
    logs = [kept for lines in logs if (kept := [line for line in lines if key in line])]
    curves = {}
    for axis in _AXES if logs else ():
        points = [np.array([(line[axis], line[key]) for line in lines]).T for lines in logs]
        # A run that stopped early holds its last value, so that it does not drop out of the average.
        x = np.linspace(max(xs[0] for xs, _ in points), max(xs[-1] for xs, _ in points), _POINTS)
        values = np.array([np.interp(x, *each) for each in points]).T
        curves[axis] = _Curve(
            colour, x, statistics.iqm(values), statistics.iqm_interval([values], _RESAMPLES)
        )
    return curves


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


def _chart(axis: str, curves: list[_Curve]) -> dict[str, Any]:
    heights = np.concatenate([np.append(curve.band, curve.middle) for curve in curves])
    xs, ys = _ticks(0, max(curve.x[-1] for curve in curves)), _ticks(heights.min(), heights.max())

    def across(x: np.ndarray) -> np.ndarray:
        return np.interp(x, xs[[0, -1]], (_LEFT, _RIGHT)).round(1)

    def up(y: np.ndarray) -> np.ndarray:
        return np.interp(y, ys[[0, -1]], (_BOTTOM, _TOP)).round(1)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{left},{top}" for left, top in zip(across(x), up(y), strict=True))

    return {
        "label": _AXES[axis],
        "x_ticks": list(zip(across(xs), map(_short, xs), strict=True)),
        "y_ticks": list(zip(up(ys), map(_short, ys), strict=True)),
        "curves": [
            {
                "colour": curve.colour,
                "line": points(curve.x, curve.middle),
                "band": points(
                    np.append(curve.x, curve.x[::-1]), np.append(curve.band[0], curve.band[1, ::-1])
                ),
            }
            for curve in curves
        ],
    }


def write(comparison: Comparison, importances: dict[str, float], path: Path) -> None:
    sections = []
    for ranking in comparison.rankings:
        drawn = [] if ranking is comparison.overall else list(zip(ranking.rows, _COLOURS, strict=False))
        curves = [_curves(row, colour, comparison.metric) for row, colour in drawn]
        colours = {index: _COLOURS[index] for index, found in enumerate(curves) if found}
        sections.append(
            {
                "title": ranking.title,
                "rows": [(colours.get(index), tables.cells(row)) for index, row in enumerate(ranking.rows)],
                "charts": [
                    _chart(axis, [found[axis] for found in curves if found]) for axis in _AXES if colours
                ],
            }
        )
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(), autoescape=True)
    box = {"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM}
    page = template.render(
        metric=comparison.metric,
        headings=tables.HEADINGS,
        sections=sections,
        importances=importances,
        box=box,
    )
    write_atomically(path, page.encode())
