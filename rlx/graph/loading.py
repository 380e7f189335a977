"""From log files of any format to the trajectories of a graph."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError
from rlx.graph.arrays import read_arrays
from rlx.graph.logs import Logs
from rlx.graph.sources import FileLogs, Part, is_table, place
from rlx.graph.spec import HISTORY, NEXT, Column, Graph

log = logging.getLogger(__name__)


def _read(graph: Graph, path: Path) -> Part:
    if not path.is_file():
        raise InputError(f"There is no file of logs at {path}.")
    if path.suffix.lower() in (".npz", ".h5", ".hdf5"):
        try:
            return read_arrays(graph, path)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{path} cannot be read as {path.suffix[1:]}: {error}.") from error
    if not is_table(path):
        raise InputError(
            f"{path} is not a kind of file that rlx reads. Save it as .csv, .parquet, .npz or .h5."
        )
    from rlx.graph.cells import table_errors
    from rlx.graph.tables import read_table

    with table_errors(path):
        return read_table(graph, path)


def _needs_data(graph: Graph, name: str, logged: set[str]) -> bool:
    if name in graph.states:
        return bool({NEXT + name, NEXT + HISTORY + name} & logged)
    return name in graph.externals and not (name.startswith(NEXT) and name.removeprefix(NEXT) in logged)


def _check_nodes(graph: Graph, parts: list[Part]) -> None:
    logged = {name for part in parts for name in part.values}
    derived = set(graph.transitions.values())
    for part in parts:
        for name in [name for name in graph.nodes if name not in part.values]:
            if _needs_data(graph, name, logged) or name in logged - derived:
                columns = ", ".join(column.name for column in graph.nodes[name].columns)
                why = "another file has it" if name in logged else "nothing in the graph can work it out"
                raise InputError(
                    f"{part.path} has no data for the node '{name}' (columns: {columns}), and {why}. "
                    "Add it to the file, or mend its name."
                )


def _check_column(part: Part, node: str, column: Column, values: np.ndarray) -> None:
    def first(wrong: np.ndarray) -> str:
        row = wrong.argmax()
        return (
            f"{place(part.path, part.numbers[row])}: '{column.name}' of the node '{node}' is {values[row]:g}"
        )

    if (wrong := np.isinf(values)).any():
        raise InputError(f"{first(wrong)} as a float32. Mend it, or list it in data.missing.")
    if column.type == "category":
        if (wrong := ~np.isin(values, np.array(column.values, np.float32)) & ~np.isnan(values)).any():
            allowed = ", ".join(f"{value:g}" for value in column.values)
            raise InputError(
                f"{first(wrong)}, which is not one of {allowed}. Add it to values or data.missing."
            )
        return
    low, high = -np.inf if column.low is None else column.low, np.inf if column.high is None else column.high
    slack = 1e-6 * max(abs(column.low or 0), abs(column.high or 0))
    if (wrong := (values < low - slack) | (values > high + slack)).any():
        log.warning(
            "%s, outside its bounds of %g to %g (%d rows in all).", first(wrong), low, high, wrong.sum()
        )
    elif column.num and np.isfinite(high - low):
        points = (values - low) / (high - low) * (column.num - 1)
        if (wrong := np.abs(points - np.round(points)) > 0.05).any():
            log.warning(
                "%s, off its grid of %d values (%d rows in all).", first(wrong), column.num, wrong.sum()
            )


def _spread_tunable(part: Part, name: str) -> None:
    """Give every row its trajectory's value, which a table may hold only once."""
    values, ends = part.values[name], np.flatnonzero(part.last) + 1
    lengths = np.diff(ends, prepend=0)
    rows = np.where(np.isnan(values), len(values) - 1, np.arange(len(values))[:, None])
    first = np.minimum(np.minimum.reduceat(rows, ends - lengths), ends[:, None] - 1)
    fixed = np.take_along_axis(values, first, 0).repeat(lengths, axis=0)
    if (wrong := ((values != fixed) & ~np.isnan(values)).any(1)).any():
        raise InputError(
            f"{place(part.path, part.numbers[wrong.argmax()])}: the tunable '{name}' changes within a "
            "trajectory. Start a new trajectory there, or take it out of `tunable`."
        )
    part.values[name] = fixed


def _add_transitions(graph: Graph, part: Part) -> None:
    """Work out each `next_` that the file lacks. A shift leaves nothing for a trajectory's last row."""
    values, shifted = part.values, []
    for name, following in graph.transitions.items():
        history = graph.histories.get(name)
        source = history.node if history else name
        if following in values or source not in values:
            continue
        if (upcoming := values.get(NEXT + source)) is None:
            upcoming = np.roll(values[source], -1, axis=0)
            shifted.append(following)
        if history:
            logs, rows = Logs(values, np.flatnonzero(part.last) + 1), np.arange(len(part.last))
            frames = np.hstack([logs.past(source, rows, history.frames - 1), values[source], upcoming])
            upcoming = frames[:, values[source].shape[1] :][:, : graph.nodes[following].width]
        values[following] = upcoming
    if shifted:
        if part.last.all():
            raise InputError(
                f"{part.path} has no '{shifted[0]}', and no trajectory of two rows to take it from. "
                "Add it, or say where trajectories end: `index` for arrays, data.trajectory for a table."
            )
        kept = np.flatnonzero(~part.last)
        part.values = {name: array[kept] for name, array in values.items()}
        part.numbers, part.last = part.numbers[kept], part.last[kept + 1]


def _check_coverage(graph: Graph, logs: Logs) -> None:
    for name, values in logs.values.items():
        for column, each in zip(graph.nodes[name].columns, values.T, strict=True):
            if np.isnan(each).all():
                raise InputError(f"The column '{column.name}' of the node '{name}' has no value in any row.")
    absent = [name for name, node in graph.nodes.items() if name not in logs.values and not node.function]
    if all(graph.nodes[name].inputs is None for name in logs.values):
        raise InputError(
            f"The logs have no data for {', '.join(absent) or 'any node with inputs'}. Mend the names."
        )
    if absent:
        log.warning("The logs have no data for %s, which will be latent.", ", ".join(absent))


def load_logs(graph: Graph, paths: Sequence[Path]) -> Logs:
    """No trajectory runs from one file into the next."""
    if not paths:
        raise InputError("Name at least one file of logs.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file of logs is named twice, so its rows would be both fitted and held out.")
    parts = [_read(graph, path) for path in paths]
    _check_nodes(graph, parts)
    for part in parts:
        for name, values in part.values.items():
            for position, column in enumerate(graph.nodes[name].columns):
                _check_column(part, name, column, values[:, position])
        for name in graph.tunable:
            _spread_tunable(part, name)
        _add_transitions(graph, part)
    names = [name for name in graph.nodes if name in parts[0].values]
    logs = FileLogs(
        {
            name: np.ascontiguousarray(np.concatenate([part.values.pop(name) for part in parts]))
            for name in names
        },
        np.flatnonzero(np.concatenate([part.last for part in parts])) + 1,
        tuple(paths),
        np.cumsum([len(part.last) for part in parts]),
        np.concatenate([part.numbers for part in parts]),
    )
    _check_coverage(graph, logs)
    return logs
