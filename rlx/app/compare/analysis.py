"""From runs to a ranking of their groups in each env, and over all envs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.app.compare import groups, statistics
from rlx.app.compare.entries import Entry
from rlx.core.errors import InputError, suggest

ENOUGH_SEEDS = 5
_LEAST_FOR_INTERVAL = 3
_MOST_FOR_ALL_PAIRS = 50
COUNTED = ("failed", "pruned", "unfinished", "repeated")


@dataclass
class Row:
    label: str
    settings: dict[str, str]
    runs: list[Entry]
    """The finished runs that count: one for each seed and env."""
    strata: list[np.ndarray]
    counts: Counter[str]
    iqm: float | None = None
    interval: list[float] | None = None
    beats_best: float | None = None
    beats_best_interval: list[float] | None = None
    verdict: str = "no result"

    @property
    def seeds(self) -> int:
        """In the env where it has fewest."""
        return min(map(len, self.strata))


@dataclass
class Ranking:
    title: str
    rows: list[Row]
    """Best first."""

    def as_dict(self) -> dict[str, Any]:
        scored = [row for row in self.rows if row.seeds][:_MOST_FOR_ALL_PAIRS]

        def described(row: Row) -> dict[str, Any]:
            named = (
                "label",
                "settings",
                "seeds",
                "iqm",
                "interval",
                "beats_best",
                "beats_best_interval",
                "verdict",
            )
            rivals = [other for other in scored if other is not row and any(row is each for each in scored)]
            return {name: getattr(row, name) for name in named} | {
                **{name: row.counts[name] for name in COUNTED},
                "scores": np.concatenate(row.strata).tolist(),
                "runs": [str(entry.folder.path) for entry in row.runs],
                "beats": {other.label: statistics.beats(row.strata, other.strata) for other in rivals},
            }

        return {"env": self.title, "groups": list(map(described, self.rows))}


@dataclass
class Comparison:
    metric: str
    envs: list[Ranking]
    overall: Ranking | None

    @property
    def rankings(self) -> list[Ranking]:
        return [*self.envs, *filter(None, [self.overall])]

    def as_dict(self) -> dict[str, Any]:
        envs = [ranking.as_dict() for ranking in self.envs]
        return {"metric": self.metric, "envs": envs, "overall": self.overall and self.overall.as_dict()}


def _row(label: str, settings: dict[str, str], entries: list[Entry], metric: str) -> Row:
    """A seed that was run more than once counts once: its newest finished run, or else its newest."""
    ordered = sorted(entries, key=lambda entry: (entry.status == "finished", entry.started))
    by_seed = {entry.settings["seed"]: entry for entry in ordered}
    runs = [entry for _, entry in sorted(by_seed.items()) if metric in entry.means]
    counts = Counter(entry.status for entry in by_seed.values()) + Counter(
        repeated=len(entries) - len(by_seed)
    )
    return Row(label, settings, runs, [np.array([entry.means[metric] for entry in runs])], counts)


def _rank(title: str, rows: list[Row]) -> Ranking:
    for row in rows:
        if row.seeds:
            row.iqm = float(statistics.iqm(np.concatenate(row.strata)))
        if row.seeds >= _LEAST_FOR_INTERVAL:
            row.interval = statistics.iqm_interval(row.strata).tolist()
    rows.sort(key=lambda row: (row.iqm is None, -(row.iqm or 0), row.label))
    best, *others = rows
    for row in (row for row in others if row.seeds):
        row.beats_best, row.verdict = statistics.beats(row.strata, best.strata), "too few seeds to tell"
        if min(row.seeds, best.seeds) >= ENOUGH_SEEDS:
            row.beats_best_interval = statistics.beats_interval(row.strata, best.strata).tolist()
            row.verdict = (
                "worse than the first" if row.beats_best_interval[1] < 0.5 else "no clear difference"
            )
    rivals = {row.verdict for row in others if row.seeds}
    if best.seeds:
        best.verdict = "best" if rivals == {"worse than the first"} else "highest" if rivals else ""
    return Ranking(title, rows)


def _overall(by_task: list[dict[groups.Described, Row]]) -> Ranking | None:
    """The groups that have results in every env, with each env's scores scaled to run from 0 to 1."""
    everywhere = [
        group for group in by_task[0] if all(group in rows and rows[group].seeds for rows in by_task)
    ]
    if len(by_task) < 2 or len(everywhere) < 2:
        return None
    pooled = [np.concatenate([rows[group].strata[0] for group in everywhere]) for rows in by_task]
    combined = []
    for group in everywhere:
        parts = [rows[group] for rows in by_task]
        pairs = zip(parts, pooled, strict=True)
        strata = [(part.strata[0] - scores.min()) / (np.ptp(scores) or 1) for part, scores in pairs]
        runs, counts = (
            [run for part in parts for run in part.runs],
            sum((part.counts for part in parts), Counter[str]()),
        )
        combined.append(Row(parts[0].label, parts[0].settings, runs, strata, counts))
    return _rank("All envs, each scaled from its worst run (0) to its best (1)", combined)


def compare(entries: Sequence[Entry], metric: str) -> Comparison:
    reported = {name for entry in entries for name in entry.means}
    if reported and metric not in reported:
        raise InputError(f"No run reports '{metric}'. {suggest(metric, reported)}")
    cells: dict[groups.Described, dict[groups.Described, list[Entry]]] = defaultdict(
        lambda: defaultdict(list)
    )
    members: dict[groups.Described, list[Entry]] = defaultdict(list)
    for entry, (task, group) in zip(entries, groups.describe(entries), strict=True):
        cells[task][group].append(entry)
        members[group].append(entry)
    labels, titles, keys = (
        groups.group_labels(members),
        groups.task_labels(list(cells)),
        groups.differing(list(members)),
    )
    rows = {
        task: {
            group: _row(labels[group], {key: value for key, value in group if key in keys}, found, metric)
            for group, found in cells[task].items()
        }
        for task in sorted(cells, key=titles.__getitem__)
    }
    envs = [_rank(titles[task], list(by_group.values())) for task, by_group in rows.items()]
    return Comparison(metric, envs, _overall(list(rows.values())) if rows else None)
