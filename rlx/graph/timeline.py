"""A table's rows as trajectories: sorted, filtered, cut at gaps and resampled."""

import logging

import numpy as np
import pandas as pd

from rlx.core.errors import InputError
from rlx.graph.sources import Part, place
from rlx.graph.spec import Graph
from rlx.graph.times import seconds

log = logging.getLogger(__name__)
_GAP = 1.5
"""A step longer than this many usual ones is a gap."""


def _repeats(graph: Graph, part: Part, order: np.ndarray, same_time: np.ndarray) -> np.ndarray:
    """Which of the sorted rows to drop as copies of the row before."""
    later = np.flatnonzero(same_time) + 1
    differ = np.zeros(len(later), bool)
    for values in part.values.values():
        differ |= ~np.isclose(values[order[later]], values[order[later - 1]], 0, 0, equal_nan=True).all(1)
    if len(later):
        before, after = part.numbers[order[later[differ.argmax()] - 1 :][:2]]
        pair = f"{place(part.path, after)} has the time of row {before}"
        if differ.any() and "period" not in graph.data:
            raise InputError(
                f"{pair}, a duplicate with other values. Remove one, tell them apart with data.trajectory, "
                "or set data.period to average them."
            )
        fate = (
            "Exact copies are dropped, and the others averaged" if differ.any() else "The copies are dropped"
        )
        log.warning("%s (%d duplicates in all). %s.", pair, len(later), fate)
    return later[~differ]


def _resampled(graph: Graph, part: Part, times: np.ndarray, period: float, step: float) -> Part:
    stretch = np.cumsum(np.concatenate([[0], part.last[:-1]]))
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    # Half a step of leeway, so that a reading which comes a little early stays in its own period.
    slots = np.floor((times - times[starts][stretch] + min(step, period) / 2) / period)
    moves = np.diff(slots, append=np.inf)
    closes = part.last | (moves > 0)
    groups = np.cumsum(np.concatenate([[0], closes[:-1]]))
    values = {}
    # A logged next_X is one logged step ahead, not one period, so it is worked out afresh.
    for name in [name for name in part.values if name not in graph.transitions.values()]:
        grouped = pd.DataFrame(part.values[name].astype(np.float64)).groupby(groups)
        smooth = [column.type == "continuous" for column in graph.nodes[name].columns]
        values[name] = np.where(smooth, grouped.mean(), grouped.first()).astype(np.float32)
    return Part(
        part.path, values, part.numbers[np.diff(groups, prepend=-1) > 0], (part.last | (moves > 1))[closes]
    )


def arrange(graph: Graph, part: Part, ids: np.ndarray, times: np.ndarray | None, wanted: np.ndarray) -> Part:
    """`part` is in the file's order, and its `last` marks the rows that are `done`."""
    order = np.argsort(ids, kind="stable") if times is None else np.lexsort((times, ids))
    if times is None and (np.diff(ids) < 0).any():
        log.warning("%s: a trajectory's rows lie apart. They are joined in the file's order.", part.path)
    if times is not None:
        same_time = (np.diff(times[order]) == 0) & (np.diff(ids[order]) == 0)
        order = np.delete(
            order, _repeats(graph, part, order, same_time & wanted[order][1:] & wanted[order][:-1])
        )
    wanted, changes = wanted[order], np.diff(ids[order], append=-1) != 0
    last = part.last[order] | changes | ~np.roll(wanted, -1)
    period = seconds(graph.data["period"]) if "period" in graph.data else 0.0
    step = period
    if times is not None:
        steps = np.diff(times[order], append=np.inf)
        if len(usual := steps[~changes & (steps > 0)]):
            step = float(np.quantile(usual, 0.5, method="lower"))
        if period and period * _GAP < step:
            raise InputError(
                f"{part.path} has a row every {step:g} s, so data.period cannot be {period:g} s."
            )
        gaps = (steps > _GAP * max(step, period)) & ~last & wanted
        if gaps.any():
            first = place(part.path, part.numbers[order[gaps.argmax()]])
            log.info(
                "%s is followed by a gap in time, which starts a new trajectory (%d in all).",
                first,
                gaps.sum(),
            )
        last |= gaps
    rows = order[wanted]
    part = Part(
        part.path, {name: each[rows] for name, each in part.values.items()}, part.numbers[rows], last[wanted]
    )
    return _resampled(graph, part, times[rows], period, step) if times is not None and period else part
