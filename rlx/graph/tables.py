"""Logs in a CSV or Parquet file: headers matched to a graph's columns."""

import difflib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlx.core.errors import InputError, suggest
from rlx.graph.cells import Cells, fold, read_cells
from rlx.graph.sources import Part, misspelling, note_ignored, readings
from rlx.graph.spec import NEXT, Graph
from rlx.graph.timeline import arrange
from rlx.graph.times import is_number, read_times


def _spellings(graph: Graph) -> dict[str, list[list[str]]]:
    """For each column of each node, the headers that may stand for it, the usual one first."""
    following = set(graph.transitions.values())
    owners = Counter(
        c.name for name, node in graph.nodes.items() if name not in following for c in node.columns
    )
    found: dict[str, list[list[str]]] = {}
    for name, node in graph.nodes.items():
        own = Counter(column.name for column in node.columns)
        found[name] = []
        for position, column in enumerate(node.columns):
            headers = [f"{name}.{position}"] + [name] * (node.width == 1 and name not in owners)
            if own[column.name] == 1:
                bare = NEXT + column.name if name in following else column.name
                unique = owners[column.name] == 1 and (name not in following or bare not in owners)
                headers = [bare] * unique + [f"{name}.{column.name}", *headers]
            found[name].append(headers)
    return found


class _Layout:
    """Where in one file each thing is."""

    def __init__(self, graph: Graph, path: Path) -> None:
        self.graph, self.path, self.spellings = graph, path, _spellings(graph)
        keys = {graph.data[key]: f"data.{key}" for key in ("time", "trajectory") if key in graph.data}
        self.keys = dict.fromkeys(graph.data.get("where", ()), "data.where") | keys
        self.names = {
            *self.keys,
            *(name for node in self.spellings.values() for each in node for name in each),
        }
        self.nodes: dict[str, list[int]] = {}
        self.others: dict[str, int] = {}

    def _find(self, headers: list[str], spellings: list[str]) -> int | None:
        for name in spellings:
            alike = [
                at for at, each in enumerate(headers) if fold(each) == fold(name) and each not in self.names
            ]
            found = [at for at, each in enumerate(headers) if each == name] or alike
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns called '{name}'. Rename all but one.")
            if found:
                return found[0]
        return None

    def _check_absent(self, node: str, found: list[int | None], spare: list[str]) -> None:
        """A node may be latent, but not in part, nor by a slip in a header."""
        for spellings, at in zip(self.spellings[node], found, strict=True):
            if at is not None:
                continue
            slip = misspelling(spellings[0], spare)
            if slip or any(each is not None for each in found) or node in self.graph.externals:
                near = slip or next(iter(difflib.get_close_matches(spellings[0], spare)), None)
                mend = f"If that is '{near}', give them one name." if near else "Add it, or mend its name."
                raise InputError(f"{self.path} has no column '{spellings[0]}' for the node '{node}'. {mend}")

    def choose(self, headers: list[str]) -> set[int]:
        found = {
            node: [self._find(headers, each) for each in columns] for node, columns in self.spellings.items()
        }
        self.nodes = {node: [at for at in places if at is not None] for node, places in found.items()}
        self.nodes = {node: places for node, places in self.nodes.items() if places}
        if not self.nodes:
            first = next(iter(self.spellings.values()))[0][0]
            raise InputError(
                f"{self.path} has none of the graph's columns, such as '{first}'. "
                f"Its headers seem to be: {', '.join(headers)[:200]}."
            )
        for name in (*self.keys, "done"):
            if (position := self._find(headers, [name])) is not None:
                self.others[name] = position
            elif name in self.keys:
                raise InputError(
                    f"{self.path} has no column '{name}' for {self.keys[name]}. {suggest(name, headers)}"
                )
        used = {*self.others.values(), *(at for places in self.nodes.values() for at in places)}
        spare = [header for at, header in enumerate(headers) if at not in used and header]
        for node, places in found.items():
            if node in self.nodes or node not in self.graph.transitions.values():
                self._check_absent(node, places, spare)
        note_ignored(self.path, spare)
        return used


def _ids(cells: Cells, position: int) -> np.ndarray:
    """Each row's trajectory, counted in order of appearance."""
    column = cells.columns[position]
    if (wrong := np.asarray(pc.is_null(column, nan_is_null=True))).any():
        raise InputError(f"{cells.cell(position, wrong)}. Give every row its trajectory.")
    return np.asarray(pc.index_in(column, pc.unique(column)))


def _wanted(cells: Cells, layout: _Layout) -> np.ndarray:
    wanted = np.ones(len(cells.rows), bool)
    for name, words in cells.data.get("where", {}).items():
        wanted &= cells.matches(layout.others[name], words) >= 0
        if not wanted.any():
            seen = ", ".join(map(str, pc.unique(cells.columns[layout.others[name]])[:10].to_pylist()))
            raise InputError(f"data.where leaves no row of {cells.path}, where '{name}' holds: {seen}.")
    return wanted


def read_table(graph: Graph, path: Path) -> Part:
    layout = _Layout(graph, path)
    cells = read_cells(path, layout.names, layout.choose, graph.data)
    time, trajectory = (layout.others.get(graph.data.get(key, "")) for key in ("time", "trajectory"))
    if time is not None or trajectory is not None:
        # A row with not even a time or a trajectory can have no place.
        cells.drop_empty_rows()
    wanted = _wanted(cells, layout)
    columns = {
        node: list(zip(at, graph.nodes[node].columns, strict=True)) for node, at in layout.nodes.items()
    }
    if not wanted.all():
        # What a dropped row holds is no fault.
        for position in {at for places in layout.nodes.values() for at in places} - {time, trajectory}:
            cells.columns[position] = pc.if_else(pa.array(wanted), cells.columns[position], None)
    numeric = [at for pairs in columns.values() for at, column in pairs if not column.labels]
    mark = cells.decimal_mark(numeric + ([time] if time is not None and is_number(cells, time) else []))

    values = {}
    for node, pairs in columns.items():
        values[node] = np.empty((len(cells.rows), len(pairs)), np.float32)
        for index, (at, column) in enumerate(pairs):
            values[node][:, index] = (
                cells.labels(at, node, column)
                if column.labels
                else readings(graph, cells.numbers(at, mark, f" the node '{node}'"))
            )
    ended = (
        cells.numbers(layout.others["done"], mark) > 0 if "done" in layout.others else np.zeros_like(wanted)
    )
    ids = np.zeros(len(wanted), np.int32) if trajectory is None else _ids(cells, trajectory)
    times = None if time is None else read_times(cells, time, mark)
    cells.columns.clear()
    return arrange(graph, Part(path, values, cells.rows, ended), ids, times, wanted)
