"""What a graph file says, once it has been read and checked."""

from dataclasses import dataclass, field
from typing import Any, Literal

NEXT, HISTORY = "next_", "ts_"


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["continuous", "discrete", "category"]
    low: float | None = None
    high: float | None = None
    """The declared bounds. Where there is none, the logged range stands in."""
    num: int | None = None
    """How many values a discrete column's grid has."""
    values: tuple[float, ...] = ()
    """A category's values as arrays hold them. Text is held as its position in `labels`."""
    labels: tuple[str, ...] = ()
    fit: bool = True


@dataclass(frozen=True)
class Node:
    """`next_X` has the columns of X, and `next_ts_X` has them once for each frame of the history."""

    name: str
    columns: tuple[Column, ...]
    inputs: tuple[str, ...] | None = None
    """Nodes and histories. None for a leaf: a state, an external factor or a tunable value."""
    function: str | None = None
    """`file.function`, if known physics stands in for a network."""
    custom: str | None = None
    """`file.Class`, if it has a network of the user's own."""
    step_input: bool = False
    traj_id: bool = False
    freeze: bool = False
    loss: Literal["nll", "mse", "mae", "huber"] = "nll"

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def learned(self) -> bool:
        return self.inputs is not None and self.function is None


@dataclass(frozen=True)
class History:
    """`ts_X`: the last `frames` values of the node X, oldest first, of which the oldest `kept` are shown."""

    node: str
    frames: int
    kept: int

    @property
    def has_present(self) -> bool:
        """If not, it does not depend on the current X, so X itself may take it as an input."""
        return self.kept == self.frames


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, Node]
    """Leaves first, and then each after all that it depends on."""
    histories: dict[str, History] = field(default_factory=dict)
    tunable: tuple[str, ...] = ()
    metric_nodes: tuple[str, ...] = ()
    """Empty means every learned node that has data."""
    data: dict[str, Any] = field(default_factory=dict)
    """How tables are read: `trajectory`, `time`, `period`, `missing` and `where`."""

    @property
    def transitions(self) -> dict[str, str]:
        """Each node or history X that has a `next_X`, with that name."""
        return {name: NEXT + name for name in (*self.nodes, *self.histories) if NEXT + name in self.nodes}

    @property
    def states(self) -> list[str]:
        """The leaves that the graph itself carries on to the next step."""
        carried = {
            name.removeprefix(HISTORY) if name in self.histories else name for name in self.transitions
        }
        return [name for name, node in self.nodes.items() if node.inputs is None and name in carried]

    @property
    def externals(self) -> list[str]:
        """The leaves that a rollout replays from the logs, tunable values included."""
        return [name for name, node in self.nodes.items() if node.inputs is None and name not in self.states]

    def columns(self, name: str) -> tuple[Column, ...]:
        """Those of a node, or of a history."""
        history = self.histories.get(name)
        return self.nodes[history.node].columns * history.kept if history else self.nodes[name].columns

    def source(self, name: str) -> str:
        """The node that a history is of, or the node itself."""
        return self.histories[name].node if name in self.histories else name

    def needs(self, name: str) -> list[str]:
        """The nodes whose current values a node reads, directly or through a history."""
        read = [(each, self.histories.get(each)) for each in self.nodes[name].inputs or ()]
        return [past.node if past else each for each, past in read if past is None or past.has_present]
