"""The charts that both reports draw of a column."""

from typing import Any

import numpy as np

from rlx.app.graphs import measures
from rlx.app.pages.charts import COLOURS, Curve, Names, chart
from rlx.graph.spec import Column

MOST_COLUMNS, EXAMPLES = 12, 3
_LOGGED, _BINS = COLOURS[1], 24


def title(node: str, column: Column) -> str:
    return node if node == column.name else f"{node}.{column.name}"


def names_of(column: Column) -> Names:
    texts = column.labels or [f"{value:g}" for value in column.values]
    return dict(zip(column.values, texts, strict=True)) or None


def over_time(
    node: str, column: Column, logged: np.ndarray, ours: np.ndarray, name: str, band: np.ndarray | None = None
) -> dict[str, Any]:
    steps = np.arange(len(logged))
    curves = [Curve(COLOURS[0], steps, ours, band, name), Curve(_LOGGED, steps, logged, None, "logged")]
    return chart("step", title(node, column), curves, y_names=names_of(column))


def histogram(node: str, column: Column, logged: np.ndarray, ours: np.ndarray, name: str) -> dict[str, Any]:
    curves, names, logged = [], names_of(column), logged[~np.isnan(logged)]
    if names:
        edges, names = np.arange(len(names) + 1) - 0.5, dict(enumerate(names.values()))
    else:
        both = np.concatenate([logged, ours], dtype=float)
        edges = np.histogram_bin_edges(both[np.isfinite(both)], min(column.num or _BINS, _BINS))
    for values, colour, text in ((ours, COLOURS[0], name), (logged, _LOGGED, "logged")):
        if len(values):
            shares = (
                measures.shares(column, values) if names else np.histogram(values, edges)[0] / len(values)
            )
            outline = np.pad(shares.repeat(2), 1)
            curves.append(Curve(colour, edges.repeat(2), outline, np.stack([0 * outline, outline]), text))
    return chart(title(node, column), "share of rows", curves, x_names=names)
