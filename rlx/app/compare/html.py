"""A comparison as one HTML file with its charts inside."""

from pathlib import Path

import numpy as np

from rlx.app.compare import statistics, tables
from rlx.app.compare.analysis import Comparison, Row
from rlx.app.pages.charts import COLOURS, LARGE, Curve, chart
from rlx.app.pages.writing import write_page

_AXES = {"step": "env steps", "time/train_seconds": "seconds of training"}
_POINTS, _RESAMPLES = 60, 500


def _curves(row: Row, colour: str, metric: str) -> dict[str, Curve]:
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
        curves[axis] = Curve(colour, x, statistics.iqm(values), statistics.iqm_interval([values], _RESAMPLES))
    return curves


def write(comparison: Comparison, importances: dict[str, float], path: Path) -> None:
    sections = []
    for ranking in comparison.rankings:
        # Groups past the last colour get no curve.
        drawn = [] if ranking is comparison.overall else list(zip(ranking.rows, COLOURS, strict=False))
        curves = [_curves(row, colour, comparison.metric) for row, colour in drawn]
        colours = {index: COLOURS[index] for index, found in enumerate(curves) if found}
        sections.append(
            {
                "title": ranking.title,
                "rows": [(colours.get(index), tables.cells(row)) for index, row in enumerate(ranking.rows)],
                "charts": [
                    chart(label, comparison.metric, [found[axis] for found in curves if found], LARGE, 0)
                    for axis, label in _AXES.items()
                    if colours
                ],
            }
        )
    write_page(
        "compare/report.html",
        path,
        metric=comparison.metric,
        headings=tables.HEADINGS,
        sections=sections,
        importances=importances,
    )
