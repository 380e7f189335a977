"""Whether the expert functions agree with the logs. `load_logs` has checked the logs themselves."""

import dataclasses
import logging
from collections.abc import Mapping

import numpy as np

from rlx.core.errors import InputError
from rlx.graph.functions import Expert, logged_inputs
from rlx.graph.logs import Logs
from rlx.graph.sources import FileLogs
from rlx.graph.spec import NEXT, Column, Graph

log = logging.getLogger(__name__)
_BATCH, _FITTED_ROWS = 50_000, 1_500
_TIMES_NOISE, _SHARE_OF_SPREAD, _WRONG_CHOICES = 3, 0.05, 0.05


def _place(logs: Logs, row: int) -> str:
    return logs.place(row) if isinstance(logs, FileLogs) else f"Row {row}"


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _noise(inputs: np.ndarray, errors: np.ndarray) -> float:
    """The part of the errors that the inputs do not explain, by a plane or by the nearest other row."""
    x = (inputs - inputs.mean(0)) / (inputs.std(0) + 1e-12)
    plane = np.column_stack([x, np.ones(len(x))])
    weights, _, rank, _ = np.linalg.lstsq(plane, errors, rcond=None)
    if len(x) < 4 * rank:
        return _rms(errors)
    left = errors - plane @ weights
    distances = np.square(x).sum(1) - 2 * x @ x.T
    np.fill_diagonal(distances, np.inf)
    return min(_rms(left), _rms(left - left[distances.argmin(1)]) / np.sqrt(2))


def _disagreement(column: Column, given: np.ndarray, logged: np.ndarray, spread: float, noise: float) -> str:
    """Why the errors are not noise, or nothing."""
    errors, rounding = np.abs(given - logged), 1e-5 * np.abs(logged).mean()
    if column.type == "category":
        share = np.mean(errors > rounding)
        return f"They differ in {share:.0%} of the rows" if share > _WRONG_CHOICES else ""
    allowed = _SHARE_OF_SPREAD * spread + rounding
    if column.num:
        ends = [end for end in (column.low, column.high, logged.min(), logged.max()) if end is not None]
        allowed += np.ptp(ends) / (column.num - 1) / 2
    # Exact agreement on a few values, as when a valve is shut, does not show a sensor free of noise.
    exact = errors <= min(rounding, 1e-3 * spread)
    if exact.mean() > 0.5 and len(np.unique(logged[exact])) > 20 and errors.max() > allowed:
        return f"They agree exactly in {exact.sum():,} of {len(exact):,} rows, so this is not noise"
    if _rms(errors) > _TIMES_NOISE * noise + allowed:
        return f"The typical error is {_rms(errors):.3g}, of which noise explains about {noise:.3g}"
    return ""


def _outputs(graph: Graph, logs: Logs, name: str, expert: Expert) -> np.ndarray:
    """The function at every row, with NaN where an input is missing."""
    import torch

    from rlx.graph.coding import bounds

    outputs = np.full((len(logs), expert.width), np.nan, np.float32)
    for start in range(0, len(logs), _BATCH):
        rows = np.arange(start, min(start + _BATCH, len(logs)))
        inputs = logged_inputs(graph, logs, name, rows)
        whole = ~np.isnan(np.hstack(list(inputs.values()))).any(1)
        if not whole.any():
            continue
        with torch.no_grad(), np.errstate(all="ignore"):
            given = expert({key: torch.from_numpy(values[whole]) for key, values in inputs.items()}).numpy()
        if (wrong := ~np.isfinite(given).all(1)).any():
            first = wrong.argmax()
            shown = ", ".join(f"{key}={values[whole][first]}" for key, values in inputs.items())
            raise InputError(
                f"{_place(logs, rows[whole][first])}: {expert.title} gives "
                f"{'NaN' if np.isnan(given[first]).any() else 'infinity'} for {shown}. Mend it, or that row."
            )
        # The simulator keeps a function to its declared bounds too.
        outputs[rows[whole]] = given.clip(*bounds(graph.nodes[name].columns, None))
    return outputs


def _compare(graph: Graph, logs: Logs, name: str, expert: Expert, outputs: np.ndarray) -> None:
    for position, column in enumerate(graph.nodes[name].columns):
        rows = np.flatnonzero(~np.isnan(outputs[:, position] + logs.values[name][:, position]))
        if not column.fit or not len(rows):
            continue
        given, logged = (each[rows, position].astype(np.float64) for each in (outputs, logs.values[name]))
        # A transition is judged by its change, beside which the state itself may be huge.
        before = logs.values.get(name.removeprefix(NEXT)) if name.startswith(NEXT) else None
        change = (
            logged - np.nan_to_num(before[rows, position], nan=logged.mean())
            if before is not None
            else logged
        )
        some = np.random.default_rng(0).choice(len(rows), min(len(rows), _FITTED_ROWS), replace=False)
        inputs = np.column_stack([*logged_inputs(graph, logs, name, rows[some]).values(), given[some]])
        noise = _noise(inputs, (given - logged)[some])
        if why := _disagreement(column, given, logged, min(change.std(), logged.std()), noise):
            worst = np.abs(given - logged).argmax()
            raise InputError(
                f"{_place(logs, rows[worst])}: {expert.title} disagrees with the logs. "
                f"It gives {given[worst]:.6g} for '{column.name}', where they have {logged[worst]:.6g}. "
                f"{why}. Mend the function or the logs, remove it so that the node is learned, "
                "or give the column `fit: false`."
            )


def check(graph: Graph, logs: Logs, experts: Mapping[str, Expert]) -> None:
    # A function with no data of its own still feeds the checks of those after it.
    known = dataclasses.replace(logs, values=dict(logs.values))
    for name in [name for name in graph.nodes if name in experts]:
        outputs = _outputs(graph, known, name, experts[name])
        if np.isnan(outputs).all():
            log.info("%s is not checked, since no row has all of its inputs.", experts[name].title)
        elif name in logs.values:
            _compare(graph, known, name, experts[name], outputs)
        else:
            known.values[name] = outputs
