"""A graph file, read and checked; and a graph as JSON."""

import dataclasses
import graphlib
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rlx.core.errors import InputError, suggest
from rlx.core.yaml_files import read_yaml
from rlx.graph import entries
from rlx.graph.drawing import mermaid
from rlx.graph.spec import HISTORY, NEXT, Column, Graph, History, Node

__all__ = ["from_json", "mermaid", "read_graph", "to_json"]

_SECTIONS = (
    "graph",
    "columns",
    "expert_functions",
    "custom_nodes",
    "tunable",
    "metric_nodes",
    "nodes",
    "data",
)
_COLUMN_KEYS = ("dim", "type", "min", "max", "num", "values", "fit")
_FLAGS = ("step_input", "traj_id", "freeze")
_DATA_KEYS = ("trajectory", "time", "period", "missing", "where", "decimal", "time_format")
_LOSSES = {
    **dict.fromkeys(("nll", "log_prob", "gaussian_log_prob", "gaussian_nll", "cross_entropy"), "nll"),
    **dict.fromkeys(("mse", "l2"), "mse"),
    **dict.fromkeys(("mae", "l1"), "mae"),
    **dict.fromkeys(("huber", "smooth_l1"), "huber"),
}
_UNBOUNDED = {"min": -math.inf, "max": math.inf}
_MOST_FRAMES, _MOST_POINTS = 10_000, 1_000_000


def _category(name: str, given: dict[str, Any], fit: bool) -> Column:
    words = entries.texts(given.get("values"), f"{name}.values")
    numbers = tuple(n for n in map(entries.as_number, words) if n is not None and math.isfinite(n))
    numeric = len(numbers) == len(words)
    if not words or len(set(numbers if numeric else words)) < len(words):
        raise InputError(f"The category '{name}' needs `values`, a list with each of its values once.")
    if numeric:
        return Column(name, "category", values=numbers, fit=fit)
    return Column(name, "category", values=tuple(map(float, range(len(words)))), labels=words, fit=fit)


def _column(name: str, given: dict[str, Any]) -> Column:
    kind = entries.choice(given.get("type"), f"{name}.type", ("continuous", "discrete", "category"))
    fit = entries.flag(given.get("fit", True), f"{name}.fit")
    if kind == "category":
        return _category(name, given, fit)
    low, high = (entries.number(given.get(key, end), f"{name}.{key}") for key, end in _UNBOUNDED.items())
    if low > high or (low == high and kind == "discrete"):
        raise InputError(f"The column '{name}' has min {low:g} and max {high:g}. Put min below max.")
    lowest, highest = (end if math.isfinite(end) else None for end in (low, high))
    if kind == "continuous":
        return Column(name, "continuous", lowest, highest, fit=fit)
    num = entries.count(given.get("num"), f"{name}.num", 2, _MOST_POINTS)
    return Column(name, "discrete", lowest, highest, num, fit=fit)


def _columns(listed: Any) -> dict[str, tuple[Column, ...]]:
    form = "`- level_m: {dim: level, type: continuous}`"
    if not isinstance(listed, list) or not listed:
        raise InputError(f"`columns` must be a list, with a line such as {form} for each column.")
    by_node: dict[str, tuple[Column, ...]] = {}
    for position, entry in enumerate(listed, 1):
        if not isinstance(entry, dict) or len(entry) != 1:
            raise InputError(f"Entry {position} of `columns` must be one column, as in {form}.")
        [(name, body)] = entries.mapping(entry, "`columns`").items()
        given = entries.options(body, f"the column '{name}'", _COLUMN_KEYS)
        node = entries.text(given.get("dim"), f"{name}.dim, the node that owns the column,")
        by_node[node] = (*by_node.get(node, ()), _column(name, given))
    return by_node


def _known(name: str, where: str, names: Collection[str]) -> str:
    if name not in names:
        raise InputError(f"{where} names '{name}', which is not a node. {suggest(name, names)}")
    return name


def _histories(settings: dict[str, dict[str, Any]]) -> dict[str, History]:
    histories = {}
    for name, given in settings.items():
        if "ts" in given or "ts_length" in given:
            frames = entries.count(given.get("ts"), f"nodes.{name}.ts", 1, _MOST_FRAMES)
            kept = entries.count(given.get("ts_length", frames), f"nodes.{name}.ts_length", 1, frames)
            histories[HISTORY + name] = History(name, frames, kept)
    return histories


def _columns_of(
    name: str, declared: dict[str, tuple[Column, ...]], histories: dict[str, History]
) -> tuple[Column, ...]:
    """Empty if the file gives the node none."""
    if history := histories.get(name):
        return _columns_of(history.node, declared, histories) * history.kept
    inherited = _columns_of(name.removeprefix(NEXT), declared, histories) if name.startswith(NEXT) else ()
    if inherited and len(own := declared.get(name, inherited)) != len(inherited):
        raise InputError(
            f"'{name}' has {len(own)} columns, but '{name.removeprefix(NEXT)}' has {len(inherited)}. "
            "A transition has the columns of its state: remove its own."
        )
    return inherited or declared.get(name, ())


def _code(section: str, given: Any, edges: Collection[str]) -> dict[str, str]:
    """Each node's `file.name`."""
    found = {}
    for name, entry in entries.mapping(given, section).items():
        if name not in edges:
            raise InputError(
                f"{section} names '{name}', which has no inputs in `graph`. {suggest(name, edges)}"
            )
        if isinstance(entry, dict):
            entry = entries.options(entry, f"{section}.{name}", ("node_function",)).get("node_function")
        found[name] = entries.text(entry, f"{section}.{name}")
        file, _, member = found[name].rpartition(".")
        if not file or not member.isidentifier() or file.startswith(".") or set(file) & set("/\\:"):
            raise InputError(
                f"{section}.{name} is '{entry}'. Write it as file.name, for a file.py beside the graph file."
            )
    return found


def _data(given: Any) -> dict[str, Any]:
    for key in entries.mapping(given, "`data`").keys() - _DATA_KEYS:
        raise InputError(f"`data` has no key '{key}'. {suggest(key, _DATA_KEYS)}")
    data: dict[str, Any] = {}
    for key, value in entries.mapping(given, "`data`").items():
        if key == "missing":
            data[key] = list(entries.texts(value, "data.missing"))
        elif key == "where":
            wanted = entries.mapping(value, "data.where").items()
            data[key] = {name: list(entries.texts(each, f"data.where.{name}")) for name, each in wanted}
        elif key == "decimal":
            data[key] = entries.choice(value, "data.decimal", (".", ","))
        else:
            data[key] = entries.text(value, f"data.{key}")
    for key in ("period", "time_format"):
        if key in data and "time" not in data:
            raise InputError(f"data.{key} needs data.time, the column of timestamps.")
    if "period" in data:
        from rlx.graph.times import seconds

        seconds(data["period"])
        data["period"] = entries.as_number(data["period"]) or data["period"]
    return data


def _in_order(graph: Graph) -> Graph:
    try:
        order = list(
            graphlib.TopologicalSorter({name: graph.needs(name) for name in graph.nodes}).static_order()
        )
    except graphlib.CycleError as error:
        raise InputError(
            f"The graph has a cycle: {' -> '.join(error.args[1])}. A value that acts a step later is a "
            "transition, next_X, or a history with ts_length below ts."
        ) from error
    leaves = [name for name, node in graph.nodes.items() if node.inputs is None]
    return dataclasses.replace(graph, nodes={name: graph.nodes[name] for name in (*leaves, *order)})


def _check_roles(graph: Graph) -> None:
    if "index" in graph.nodes:
        raise InputError("No node may be called 'index', which holds the trajectories' ends. Rename it.")
    for name, following in graph.transitions.items():
        if name in graph.nodes and graph.nodes[name].inputs is not None:
            raise InputError(f"'{name}' has inputs, and also takes its value from '{following}'. Remove one.")
        if name in graph.histories and not graph.histories[name].has_present:
            raise InputError(f"'{following}' must give the whole of '{name}'. Remove its ts_length.")
    for name in graph.tunable:
        if _known(name, "`tunable`", graph.nodes) not in graph.externals:
            raise InputError(f"'{name}' cannot be tunable, since the graph works it out. Remove it there.")
    for name in graph.metric_nodes:
        if graph.nodes[_known(name, "`metric_nodes`", graph.nodes)].inputs is None:
            raise InputError(f"metric_nodes names '{name}', which has no inputs, so nothing predicts it.")


def _graph(content: dict[str, Any]) -> Graph:
    top = entries.options(content, "the graph file", ("metadata", *_SECTIONS))
    inner = entries.options(top.pop("metadata", None), "`metadata`", _SECTIONS)
    for key in top.keys() & inner.keys():
        raise InputError(f"`{key}` is given both under `metadata` and at the top. Keep one.")
    file = top | inner
    listed = entries.mapping(file.get("graph"), "`graph`")
    edges = {name: entries.texts(inputs, f"graph.{name}") for name, inputs in listed.items()}
    if not any(edges.values()):
        raise InputError("`metadata.graph` must give each node's inputs, as in `next_level: [level, valve]`.")
    declared = _columns(file.get("columns"))
    settings = {
        name: entries.options(given, f"nodes.{name}", ("ts", "ts_length", "loss_type", *_FLAGS))
        for name, given in entries.mapping(file.get("nodes"), "`nodes`").items()
    }
    histories = _histories(settings)
    for name in histories.keys() & (edges.keys() | declared.keys()):
        raise InputError(f"'{name}' is the history of '{histories[name].node}', so it cannot be a node too.")
    functions = _code("expert_functions", file.get("expert_functions"), edges)
    customs = _code("custom_nodes", file.get("custom_nodes"), edges)
    for name in functions.keys() & customs.keys():
        raise InputError(f"'{name}' is in both expert_functions and custom_nodes. Keep one.")

    names = dict.fromkeys([*declared, *edges, *(each for inputs in edges.values() for each in inputs)])
    for name in settings:
        _known(name, "`nodes`", names.keys() - histories.keys())
    nodes = {}
    for name in [name for name in names if name not in histories]:
        if not (columns := _columns_of(name, declared, histories)):
            owner = name.removeprefix(NEXT)
            if (source := owner.removeprefix(HISTORY)) in declared:
                raise InputError(f"'{name}' needs a history. Add `{source}: {{ts: 3}}` under `nodes`.")
            raise InputError(
                f"'{name}' is an unknown node: no column has `dim: {owner}`. {suggest(owner, declared)}"
            )
        given, inputs = settings.get(name, {}), edges.get(name, ())
        if len(set(inputs)) < len(inputs):
            raise InputError(f"graph.{name} lists an input twice. Keep one.")
        own: dict[str, Any] = {
            key: entries.flag(given.get(key, False), f"nodes.{name}.{key}") for key in _FLAGS
        }
        own["loss"] = _LOSSES[
            entries.choice(given.get("loss_type", "nll"), f"nodes.{name}.loss_type", _LOSSES)
        ]
        fed = name in edges and (inputs or own["step_input"] or own["traj_id"])
        if not inputs and (name in functions or name in customs):
            raise InputError(f"graph.{name} must list the inputs that its code takes.")
        nodes[name] = Node(
            name, columns, inputs if fed else None, functions.get(name), customs.get(name), **own
        )
    tunable, metric_nodes = (entries.texts(file.get(key), key) for key in ("tunable", "metric_nodes"))
    graph = Graph(nodes, histories, tunable, metric_nodes, _data(file.get("data")))
    _check_roles(graph)
    return _in_order(graph)


def read_graph(path: Path) -> Graph:
    _, content = read_yaml(path, entries.parse)
    try:
        return _graph(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def to_json(graph: Graph) -> dict[str, Any]:
    # Nodes are a list, so that their order outlives a writer that sorts keys.
    stored = dataclasses.asdict(graph)
    return stored | {"nodes": list(stored["nodes"].values())}


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def from_json(stored: dict[str, Any]) -> Graph:
    nodes = {
        node["name"]: Node(
            **_with_tuples(node | {"columns": [Column(**_with_tuples(c)) for c in node["columns"]]})
        )
        for node in stored["nodes"]
    }
    histories = {name: History(**history) for name, history in stored["histories"].items()}
    return Graph(**_with_tuples(stored | {"nodes": nodes, "histories": histories}))
