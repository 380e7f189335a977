"""Logs in an npz or h5 file: an array for each node."""

import logging
import math
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.graph.sources import Part, check_size, misspelling, note_ignored, place, readings
from rlx.graph.spec import NEXT, Graph, Node

log = logging.getLogger(__name__)


def _unpacked(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.prod(shape) * max(dtype.itemsize, 4)


def _chosen(graph: Graph, path: Path, keys: Collection[str]) -> list[str]:
    spare = [key for key in keys if key not in (*graph.nodes, "index", "done")]
    for name in [name for name in (*graph.nodes, "index") if name not in keys]:
        if slip := misspelling(name, (key for key in spare if key.startswith(NEXT) == name.startswith(NEXT))):
            raise InputError(f"{path} has no array '{name}'. If that is '{slip}', give them one name.")
    note_ignored(path, spare)
    return [key for key in keys if key not in spare]


def _read_npz(graph: Graph, path: Path) -> Arrays:
    npy = np.lib.format
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        members = {name: members[name] for name in _chosen(graph, path, members)}
        check_size(path, sum(archive.getinfo(member).file_size for member in members.values()))
        size = 0
        for name, member in members.items():
            with archive.open(member) as file:
                old = npy.read_magic(file) == (1, 0)
                shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
            if dtype.hasobject:
                raise InputError(f"{path}: '{name}' is a pickle, which is never read. Save it as numbers.")
            size += _unpacked(shape, dtype)
        check_size(path, size)
        return {name: npy.read_array(archive.open(member)) for name, member in members.items()}


def _read_h5(graph: Graph, path: Path) -> Arrays:
    import h5py

    with h5py.File(path, "r") as file:
        found = {}
        for name in _chosen(graph, path, list(file)):
            entry = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
            if not isinstance(entry, h5py.Dataset) or entry.external or entry.is_virtual:
                raise InputError(
                    f"{path}: '{name}' must be an array in the file itself, not a group or link."
                )
            found[name] = entry
        # A chunk is unpacked whole, however little of it the array uses.
        shapes = [(max(each.shape, each.chunks or (), key=math.prod), each.dtype) for each in found.values()]
        check_size(path, sum(_unpacked(*shape) for shape in shapes))
        return {
            name: np.asarray(each.asstr()[()], str)
            if h5py.check_string_dtype(each.dtype)
            else np.asarray(each)
            for name, each in found.items()
        }


def _values(graph: Graph, path: Path, node: Node, raw: np.ndarray) -> np.ndarray:
    if raw.ndim == 1 and node.width == 1:
        raw = raw[:, None]
    if raw.ndim != 2 or raw.shape[1] != node.width:
        raise InputError(
            f"{path}: '{node.name}' has shape {list(raw.shape)}, but its columns in the graph file "
            f"({', '.join(column.name for column in node.columns)}) make it [rows, {node.width}]."
        )
    if raw.dtype.kind in "biuf":
        return readings(graph, raw)
    if raw.dtype.kind not in "US" or not all(column.labels for column in node.columns):
        raise InputError(f"{path}: '{node.name}' holds {raw.dtype.name} values. Save it as numbers.")
    from rlx.graph.cells import Cells

    cells = Cells.of_words(path, raw, graph.data)
    return np.stack([cells.labels(each, node.name, column) for each, column in enumerate(node.columns)], 1)


def _flat(path: Path, name: str, raw: np.ndarray) -> np.ndarray:
    if raw.dtype.kind not in "biuf" or raw.size != max(raw.shape, default=1) or not raw.size:
        raise InputError(f"{path}: '{name}' must be a list of numbers, not {raw.dtype} {list(raw.shape)}.")
    return raw.ravel()


def _ends(path: Path, raw: np.ndarray, rows: int) -> np.ndarray:
    index = _flat(path, "index", raw).astype(np.float64)
    wrong = (index != np.round(index)) | (np.diff(index, prepend=0) <= 0) | (index > rows)
    wrong[-1] |= index[-1] != rows
    if wrong.any():
        raise InputError(
            f"{place(path, wrong.argmax().item())}: 'index' is {index[wrong.argmax()]:.12g}. It must hold "
            f"each trajectory's exclusive end: rising whole numbers above 0, the last of them {rows}."
        )
    return index.astype(np.int64)


def _last_rows(graph: Graph, path: Path, raw: Arrays, values: Arrays, rows: int) -> np.ndarray:
    last = np.full(rows, "index" not in raw and "done" not in raw)
    if "index" in raw:
        last[_ends(path, raw["index"], rows) - 1] = True
    if "done" in raw:
        if len(done := _flat(path, "done", raw["done"])) != rows:
            raise InputError(f"{path}: 'done' has {len(done)} rows, but the nodes have {rows}.")
        last |= done > 0
    if "index" not in raw:
        # Nothing says that the rows are in order, so they are joined only where their states are.
        for name, following in graph.transitions.items():
            if name in values and following in values:
                last[:-1] |= ~np.isclose(values[following][:-1], values[name][1:], equal_nan=True).all(1)
    last[-1] = True
    return last


def read_arrays(graph: Graph, path: Path) -> Part:
    read = _read_npz if path.suffix.lower() == ".npz" else _read_h5
    raw = read(graph, path)
    values = {
        name: _values(graph, path, node, raw[name]) for name, node in graph.nodes.items() if name in raw
    }
    lengths = {name: len(array) for name, array in values.items() if name not in graph.tunable}
    if not any(lengths.values()):
        raise InputError(f"{path} has no rows for any node. Name its arrays {', '.join(graph.nodes)}.")
    longest = max(lengths, key=lengths.__getitem__)
    rows = lengths[longest]
    for name in [name for name in lengths if lengths[name] != rows]:
        raise InputError(f"{path}: '{name}' has {lengths[name]} rows, but '{longest}' has {rows}.")
    if unused := [f"data.{key}" for key in ("period", "where") if key in graph.data]:
        log.warning("%s is not a table, so it is read without %s.", path, " and ".join(unused))

    last = _last_rows(graph, path, raw, values, rows)
    for name in [name for name in graph.tunable if name in values and len(values[name]) != rows]:
        ends = np.flatnonzero(last) + 1
        if "index" in raw and len(ends) != len(values[name]):
            ends = _ends(path, raw["index"], rows)
        if len(values[name]) != len(ends):
            raise InputError(
                f"{path}: the tunable '{name}' has {len(values[name])} rows. "
                f"It needs one for each of the {len(ends)} trajectories."
            )
        values[name] = values[name].repeat(np.diff(ends, prepend=0), axis=0)
    return Part(path, values, np.arange(rows), last)
