"""The logs as fitting and simulating read them: split in two, with gaps filled and masked."""

import functools

import numpy as np

from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.graph.logs import Logs
from rlx.graph.nodes import STEP, TRAJECTORY
from rlx.graph.spec import Graph
from rlx.graph.wiring import STARTED, past_key, usual

_BLOCKS = 10
_MOST_UNEVEN = 0.65


def split(graph: Graph, logs: Logs) -> np.ndarray:
    """Which half each row is in: whole trajectories in turn, or blocks of time if that would be uneven."""
    lengths = logs.ends - logs.starts
    sides = np.empty(len(lengths), bool)
    sides[np.argsort(-lengths, kind="stable")] = (np.arange(len(lengths)) + 1) // 2 % 2
    by_trajectory = np.repeat(sides, lengths)
    # A node that is told its trajectory must have seen every one.
    if abs(by_trajectory.mean() - 0.5) < _MOST_UNEVEN - 0.5 and not any(
        n.traj_id for n in graph.nodes.values()
    ):
        return by_trajectory
    position = np.arange(len(logs)) - np.repeat(logs.starts, lengths)
    return position * _BLOCKS // np.repeat(lengths, lengths) % 2 == 1


class Recording:
    def __init__(self, graph: Graph, logs: Logs) -> None:
        self.graph, self.logs = graph, logs
        self.half = split(graph, logs)
        self.filled = Logs({name: self._filled(name) for name in logs.values}, logs.ends)

    def _filled(self, name: str) -> np.ndarray:
        """Missing values as the last known one of their trajectory, or else a typical one."""
        values, logs = self.logs.values[name], self.logs
        if not (missing := np.isnan(values)).any():
            return values
        missing[logs.starts] = False
        latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(logs))[:, None]))
        held = np.take_along_axis(values, latest, 0)
        return np.where(np.isnan(held), usual(self.graph, logs, name), held)

    @functools.cached_property
    def present(self) -> Arrays:
        """For each node and history, the rows where it is logged or can be worked out from what is."""
        graph, logs = self.graph, self.logs
        found: Arrays = {name: np.asarray(~np.isnan(values).any(1)) for name, values in logs.values.items()}
        everywhere, flags = (
            np.ones(len(logs), bool),
            Logs({k: v[:, None] for k, v in found.items()}, logs.ends),
        )
        for name, history in graph.histories.items():
            found[name] = found.get(history.node, everywhere)
            if history.node in logs.values and not found[name].all():
                past = flags.past(history.node, np.arange(len(logs)), history.frames - 1)
                found[name] = np.asarray(np.hstack([past, found[name][:, None]])[:, : history.kept].all(1))
        for name, node in graph.nodes.items():
            if name not in found:
                found[name] = np.logical_and.reduce(
                    [everywhere, *(found[each] for each in node.inputs or ())]
                )
        return found

    @functools.cached_property
    def usable(self) -> Arrays:
        """For each computed node that has data, the rows where it and its inputs are all present."""
        found = {}
        for name, node in self.graph.nodes.items():
            if node.inputs is not None and name in self.logs.values:
                found[name] = np.logical_and.reduce([self.present[each] for each in (name, *node.inputs)])
                if name in map(self.graph.source, node.inputs):
                    found[name][self.logs.starts] = False  # There its own past is padded with the answer.
        return found

    @functools.cached_property
    def stretch_ends(self) -> np.ndarray:
        """Where a window must stop: at the end of its trajectory, or of its half."""
        return np.union1d(self.logs.ends, np.flatnonzero(np.diff(self.half)) + 1)

    def rows_of(self, half: int) -> np.ndarray:
        """The rows of one half that some node can learn from."""
        rows = np.flatnonzero((self.half == half) & np.logical_or.reduce(list(self.usable.values())))
        if not len(rows):
            raise InputError("The logs have too few complete rows to fit on one half and check on the other.")
        return rows

    def clock(self, rows: np.ndarray) -> Arrays:
        trajectory = self.logs.trajectory(rows)
        numbers = {STEP: rows - self.logs.starts[trajectory], TRAJECTORY: trajectory}
        return {name: values[..., None].astype(np.float32) for name, values in numbers.items()}

    def start(self, rows: np.ndarray) -> Arrays:
        """The states and pasts at these rows. Those with no data are zero."""
        graph, values = self.graph, self.filled.values
        found = {}
        for name in graph.states:
            found[name] = (
                values[name][rows]
                if name in values
                else np.zeros((*rows.shape, graph.nodes[name].width), np.float32)
            )
        for name, history in graph.histories.items():
            frames, width = history.frames - 1, graph.nodes[history.node].width
            if frames and history.node in values:
                found[past_key(name)] = self.filled.past(history.node, rows, frames)
            elif frames:
                found[past_key(name)] = np.zeros((*rows.shape, frames * width), np.float32)
        return found

    def opening(self, rows: np.ndarray) -> Arrays:
        """All that an episode starts with. At a trajectory's first row it pads its own histories."""
        clock = self.clock(rows)
        return self.start(rows) | clock | {STARTED: np.minimum(clock[STEP], 1)}

    def windows(self, rows: np.ndarray, length: int) -> Arrays:
        """What fitting needs of the `length` steps from each of `rows`, `[batch, member]`.

        `start/` fields are as `start` gives. `value/` and `usable/` ones have time as their first axis, and
        `unbroken` says where every step so far was usable for every node.
        """
        ends = self.stretch_ends[self.stretch_ends.searchsorted(rows, "right")]
        wanted = rows + np.arange(length)[:, None, None]
        inside, steps = wanted < ends, np.minimum(wanted, ends - 1)
        values = {name: logged.take(steps, 0) for name, logged in self.filled.values.items()} | self.clock(
            steps
        )
        for name, history in self.graph.histories.items():
            if history.frames > 1 and history.node in values:
                values[past_key(name)] = self.filled.past(history.node, steps, history.frames - 1)
        usable = {name: flags[steps] & inside for name, flags in self.usable.items()}
        parts = {"start": self.start(rows), "value": values, "usable": usable}
        fields = {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
        return fields | {"unbroken": np.logical_and.accumulate(np.logical_and.reduce(list(usable.values())))}
