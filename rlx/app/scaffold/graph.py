"""`rlx new graph logs.csv`: a graph file and a reward file to start from."""

import os
import re
import shlex
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlx.app.display import Display
from rlx.app.scaffold.guessing import Guesses
from rlx.core.errors import InputError
from rlx.graph.cells import read_cells, table_errors
from rlx.graph.loading import load_logs
from rlx.graph.reading import read_graph
from rlx.graph.sources import is_table

_GRAPH, _REWARD = Path("graph.yaml"), Path("reward.py")
_CONTROL = "actions?|control|u|valve|opening|pump|heater|power|torque|throttle|command|cmd|duty|setpoint"
_ADVICE = """\
# A first guess: {control} is the control, and every other column is a state that depends on them all.
# Under `graph`, leave each node only the inputs that it really has. For a disturbance that nothing
# here affects, such as the weather, remove its next_ node. Give the control's column its min and max.
"""
_REWARD_TEXT = '''"""How good a step is. `data` has each node as a tensor [batch, width] in raw units."""

TARGET = {target:.6g}  # the median in the logs


def get_reward(data):
    # Put your own goal here. This one holds a state at its usual value.
    return -((data["next_{state}"][:, 0] - TARGET) ** 2)
'''


def _node_names(headers: list[str]) -> dict[str, str]:
    """Plain names, which mean nothing special to a graph or to the command line."""
    names: dict[str, str] = {}
    for header in headers:
        name = re.sub(r"[^a-z0-9]+", "_", header.lower()).strip("_") or "column"
        if re.match(r"\d|next_|ts_|(index|done|null|true|false|inf|nan)$", name):
            name = f"x_{name}"
        while name in names.values():
            name += "_2"
        names[header] = name
    return names


def _line(value: Any) -> str:
    return yaml.safe_dump(
        value, default_flow_style=True, allow_unicode=True, sort_keys=False, width=1 << 20
    ).strip()


def _graph_text(guesses: Guesses, names: dict[str, str], control: str, states: list[str]) -> str:
    edges = {control: states} | {f"next_{state}": [*states, control] for state in states}
    lines = [
        "metadata:",
        "  graph:",
        *(f"    {name}: {_line(inputs)}" for name, inputs in edges.items()),
        "  columns:",
    ]
    lines += [
        f"  - {_line({key: {'dim': names[key]} | each})[1:-1]}" for key, each in guesses.columns.items()
    ]
    if guesses.data:
        lines += ["data:", *(f"  {_line({key: value})[1:-1]}" for key, value in guesses.data.items())]
    return _ADVICE.format(control=control) + "\n".join(lines) + "\n"


def new_graph(path: Path) -> None:
    if not is_table(path) or not path.is_file():
        raise InputError(
            f"There is no CSV or Parquet file at {path}. Name one, as in: rlx new graph logs.csv"
        )
    for taken in filter(os.path.lexists, (_GRAPH, _REWARD)):
        raise InputError(
            f"{taken} already exists, so nothing was written. Move it, or work in another folder."
        )
    with table_errors(path):
        guesses = Guesses(read_cells(path, (), lambda headers: range(len(headers)), {}))
    names = _node_names(list(guesses.columns))
    if len(names) < 2:
        raise InputError(f"{path} needs at least two columns of readings: a state, and a control.")
    *_, last = names.values()
    control = next((name for name in names.values() if re.search(rf"(^|_)({_CONTROL})(_|\d|$)", name)), last)
    states = [name for name in names.values() if name != control]
    text = _graph_text(guesses, names, control, states)
    # Tried first, so that nothing is left behind if the logs have a fault.
    with tempfile.TemporaryDirectory() as folder, Display.open("warning"):
        Path(folder, _GRAPH).write_text(text, encoding="utf-8")
        graph = read_graph(Path(folder, _GRAPH))
        logs = load_logs(graph, [path])
    goal = min(states, key=lambda name: graph.nodes[name].columns[0].type == "category")
    reward = _REWARD_TEXT.format(state=goal, target=np.nanmedian(logs.values[goal]))
    for target, content in ((_GRAPH, text), (_REWARD, reward)):
        with target.open("x", encoding="utf-8") as file:
            file.write(content)
        print(f"Wrote {target}")
    print(f"Steps: {len(logs):,}. Trajectories: {len(logs.ends):,}. The control seems to be {control}.")
    print(*guesses.doubts, "Edit both files, and then:", sep="\n")
    print(f"  rlx describe {_GRAPH}\n  rlx fit {_GRAPH} {shlex.quote(str(path))}")
