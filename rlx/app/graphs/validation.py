"""A simulator's predictions of logs that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.app.graphs import measures
from rlx.core.spaces import Arrays
from rlx.graph.coding import Limits
from rlx.graph.simulator import Members, Simulator
from rlx.graph.spec import NEXT, Column
from rlx.graph.windows import Recording

ROWS, STARTS, DRAWS, LONGEST_ROLLOUT = 8192, 96, 16, 40
_CANDIDATES = 2048


@dataclass
class Trial:
    """One node's predictions, `[step, row, width]`. `logged` is NaN where it does not count."""

    logged: np.ndarray
    held: np.ndarray
    """What "nothing changes" predicts, or NaN."""
    samples: np.ndarray
    """With the draws as a first axis."""
    mean: np.ndarray | None = None
    log_prob: np.ndarray | None = None
    """These two are for one step, where the node's own distribution is known."""


def some(rows: np.ndarray, most: int) -> np.ndarray:
    return np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)


def _joined(trials: Sequence[Trial]) -> Trial:
    parts = zip(*(vars(trial).values() for trial in trials), strict=True)
    return Trial(*(None if each[0] is None else np.concatenate(each, -2) for each in parts))  # type: ignore[arg-type]


class Validation:
    def __init__(self, simulator: Simulator, fresh: Recording | None = None) -> None:
        """All the members predict `fresh` logs. Without them, each half's members predict the other half."""
        self.simulator, self.graph, self.held_out = simulator, simulator.graph, fresh is None
        self.recording = recording = fresh or simulator.process.recording
        self.sides: list[tuple[np.ndarray, Members]] = (
            [(np.ones_like(recording.half), "all")]
            if fresh
            else [(~recording.half, "second"), (recording.half, "first")]
        )
        learned = [name for name in recording.usable if self.graph.nodes[name].learned]
        self.names = [name for name in self.graph.metric_nodes or learned if name in recording.usable]
        self.replayed = [name for name in learned if name not in self.graph.transitions.values()]
        self.one_step, self.rollout = self._one_step(), self._rollouts()

    def _held(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A transition's own state, or any other node's value in the row before."""
        logs, state = self.recording.logs, name.removeprefix(NEXT)
        if self.graph.transitions.get(state) == name and state in logs.values:
            return logs.values[state][rows]
        first = rows == logs.starts[logs.trajectory(rows)]
        return np.where(first[:, None], np.nan, logs.values[name][rows - 1])

    def _one_step(self) -> dict[str, Trial]:
        recording, found = self.recording, dict[str, list[Trial]]()
        most = ROWS // (len(self.sides) * len(self.names) or 1) + 1
        for side, members in self.sides:
            picked = [some(np.flatnonzero(side & recording.usable[name]), most) for name in self.names]
            if not len(rows := np.unique(np.concatenate([np.zeros(0, int), *picked]))):
                continue
            said = self.simulator.one_step(rows, members, 0, recording)
            for name in self.names:
                logged = np.where(
                    recording.usable[name][rows, None], recording.logs.values[name][rows], np.nan
                )
                log_prob = said["log_prob"][name][None] if name in said["log_prob"] else None
                parts = logged, self._held(name, rows), said["sample"][name][None], said["mean"][name]
                found.setdefault(name, []).append(Trial(*(part[None] for part in parts), log_prob))  # type: ignore[call-arg]
        return {name: _joined(trials) for name, trials in found.items()}

    def _starts(self) -> list[tuple[np.ndarray, np.ndarray, Members]]:
        """Rows with the longest runs of complete rows after them, and how long those are."""
        recording, found = self.recording, []
        whole = np.logical_and.reduce(list(recording.usable.values()))
        stops = np.sort(np.concatenate([recording.stretch_ends, np.flatnonzero(~whole)]))
        for side, members in self.sides:
            rows = some(np.flatnonzero(whole & side), _CANDIDATES)
            lengths = np.minimum(stops[stops.searchsorted(rows, "right")] - rows, LONGEST_ROLLOUT)
            best = np.argsort(-lengths, kind="stable")[: STARTS // len(self.sides)]
            found += [(rows[best], lengths[best], members)] if len(rows) else []
        return found

    def _sampled(self, rows: np.ndarray, steps: int, members: Members, replayed: Sequence[str]) -> Arrays:
        start, given = self.simulator.from_logs(np.tile(rows, DRAWS), steps, replayed, self.recording)
        series = self.simulator.rollout(start, steps, given, 0, members)
        return {k: series[k].reshape(steps, DRAWS, len(rows), -1).swapaxes(0, 1) for k in self.names}

    def _rollouts(self) -> dict[str, Trial]:
        starts, found = self._starts(), dict[str, list[Trial]]()
        self.steps = int(max((lengths.max() for _, lengths, _ in starts), default=0))
        ahead = np.arange(self.steps)[:, None]
        for rows, lengths, members in starts:
            # A replayed node would be scored against itself, so it is judged where nothing is replayed.
            ways = {name: () if name in self.replayed else tuple(self.replayed) for name in self.names}
            sampled = {way: self._sampled(rows, self.steps, members, way) for way in set(ways.values())}
            for name, way in ways.items():
                logged = self.recording.logs.values[name][rows + np.minimum(ahead, lengths - 1)]
                held = np.broadcast_to(self._held(name, rows), logged.shape)
                trial = Trial(
                    np.where((ahead < lengths)[..., None], logged, np.nan), held, sampled[way][name]
                )
                found.setdefault(name, []).append(trial)
        return {name: _joined(trials) for name, trials in found.items()}

    @property
    def columns(self) -> list[tuple[str, int, Column]]:
        nodes = self.graph.nodes
        return [
            (k, at, column) for k in self.names for at, column in enumerate(nodes[k].columns) if column.fit
        ]

    def _scored(self, name: str, at: int, trial: Trial | None) -> dict[str, Any] | None:
        if trial is None or not (counts := ~np.isnan(trial.logged[..., at])).any():
            return None
        node, holds = self.graph.nodes[name], counts & ~np.isnan(trial.held[..., at])
        column, counts = (
            node.columns[at],
            holds if holds.any() else counts,
        )  # Both are judged on the same rows.
        gridded = self.simulator.logs.values[name][:, [at]] if column.num else None
        pitch = float(Limits([column], gridded).pitch)
        logged, held, samples, mean, log_prob = (
            None if part is None else part[..., at][..., counts] for part in vars(trial).values()
        )
        assert logged is not None and held is not None and samples is not None
        if mean is None:
            mean = measures.consensus(column, samples)
            log_prob = measures.log_prob_of_samples(column, logged, samples, pitch) if node.learned else None
        baseline = None
        if holds.any():
            holding = measures.log_prob_of_holding(column, logged, held, counts.nonzero()[0], pitch)
            baseline = measures.measure(column, logged, held, held[None], holding)
        own = measures.measure(column, logged, mean, samples, log_prob)
        return own | {"rows": len(logged), "baseline": baseline}

    def metrics(self) -> dict[str, Any]:
        """As JSON values, with None for what could not be measured."""
        nodes: dict[str, list[dict[str, Any]]] = {}
        for name, at, column in self.columns:
            trials = {"one_step": self.one_step.get(name), "rollout": self.rollout.get(name)}
            scores = {kind: self._scored(name, at, trial) for kind, trial in trials.items()}
            nodes.setdefault(name, []).append({"column": column.name, "type": column.type} | scores)
        return {"held_out": self.held_out, "rollout_steps": self.steps, "nodes": nodes}
