"""Searching a graph's tunable values for the best mean return."""

import logging
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from rlx.app.graphs.plots import names_of, title
from rlx.app.graphs.scoring import Scorer
from rlx.core.errors import InputError
from rlx.graph.coding import bounds
from rlx.graph.simulator import Members
from rlx.graph.spec import Column

log = logging.getLogger(__name__)
_TRIALS_AT_ONCE, _SEARCH_EPISODES, _JUDGED_EPISODES = 8, 64, 256


def _plain(value: Any) -> float:
    """The shortest decimal that gives the same float32."""
    return float(str(np.float32(value)))


def _suggest(trial: optuna.Trial, key: str, column: Column, low: float, high: float) -> float:
    if column.values:
        return trial.suggest_categorical(key, column.values)
    if column.num:
        return low + (high - low) * trial.suggest_int(key, 0, column.num - 1) / (column.num - 1)
    return trial.suggest_float(key, low, high)


def _search(scorer: Scorer, trials: int, members: Members, seed: int) -> optuna.Study:
    graph, logs = scorer.simulator.graph, scorer.simulator.logs
    ranges = {}
    for name in graph.tunable:
        columns = graph.nodes[name].columns
        low, high = bounds(columns, logs.values[name][logs.starts])
        ranges[name] = list(zip(columns, map(_plain, low), map(_plain, high), strict=True))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for done in range(0, trials, _TRIALS_AT_ONCE):
        asked, candidates = [study.ask() for _ in range(min(_TRIALS_AT_ONCE, trials - done))], []
        for trial in asked:
            values = {
                name: [_plain(_suggest(trial, f"{name}/{at}", *each)) for at, each in enumerate(columns)]
                for name, columns in ranges.items()
            }
            trial.set_user_attr("values", values)
            candidates.append({name: np.array(each) for name, each in values.items()})
        means = scorer.returns(candidates, _SEARCH_EPISODES, members, seed).mean(1)
        for trial, mean in zip(asked, means.tolist(), strict=True):
            study.tell(trial, *((mean,) if np.isfinite(mean) else (None, TrialState.FAIL)))
    return study


def optimize(scorer: Scorer, trials: int, seed: int, judges: Members) -> dict[str, Any]:
    """The other members search, so that the winner's luck with them is not in its return."""
    graph, logs = scorer.simulator.graph, scorer.simulator.logs
    study = _search(scorer, trials, "first" if judges == "second" else "second", seed)
    scored = study.get_trials(states=[TrialState.COMPLETE])
    best = study.best_trial.user_attrs["values"] if scored else {}
    winner = {name: np.array(values) for name, values in best.items()}
    ours, logged = scorer.returns([winner, {}], _JUDGED_EPISODES, judges, seed + 1)
    if not scored or not np.isfinite(ours + logged).all():
        raise InputError(f"{scorer.reward_file} gives NaN or infinity in simulated episodes. Mend it.")
    if len(scored) < trials:
        log.warning("%d trials gave NaN or infinity, and were left out.", trials - len(scored))
    columns = []
    for name, values in best.items():
        seen = logs.values[name][logs.starts]
        for column, value, each in zip(graph.nodes[name].columns, values, seen.T, strict=True):
            low, high = _plain(np.nanmin(each)), _plain(np.nanmax(each))
            inside = np.float32(value) in each if column.values else low <= value <= high
            shown = (names_of(column) or {})[value] if column.labels else value
            columns.append(
                {
                    "name": title(name, column),
                    "best": shown,
                    "logged_range": [low, high],
                    "outside": not inside,
                }
            )
    texts = (f"{name}:{str(v[0] if len(v) == 1 else v).replace(' ', '')}" for name, v in best.items())
    return {
        "tunable": best,
        "override": f"env.tunable={{{','.join(texts)}}}",
        "columns": columns,
        "return": float(ours.mean()),
        "logged_values_return": float(logged.mean()),
        "gain_standard_error": float((ours - logged).std(ddof=1) / np.sqrt(len(ours))),
        "search_return": study.best_value,
        "reward": str(scorer.reward_file),
        "horizon": scorer.horizon,
        "seed": seed,
        "trials": [{"tunable": each.user_attrs["values"], "return": each.value} for each in study.trials],
    }
