"""`rlx record`: a policy's episodes as a Minari dataset."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rlx.app.policies import Loaded
from rlx.core.env import EnvStep
from rlx.core.errors import RunError
from rlx.core.spaces import Arrays
from rlx.engine.evaluation import evaluate
from rlx.io import datasets
from rlx.io.redaction import redact

FIRST_SEED = 2**29 + 2**28 + 2**27
"""Above every seed of evaluation, and below those of training."""
_TRIES_FOR_EACH = 20


def _play(loaded: Loaded, seeds: Sequence[int], stochastic: bool) -> Iterator[tuple[Arrays, float]]:
    """An episode in each env copy, with its return."""
    columns: dict[str, list[np.ndarray]] = defaultdict(list)

    def keep(obs: Arrays, actions: Arrays, step: EnvStep, active: np.ndarray) -> None:
        fields = obs | {f"next_{name}": values for name, values in step.next_obs.items()}
        fields |= {f"env.{name}": values for name, values in actions.items()}
        fields |= {"reward": step.reward, "terminated": step.terminated, "truncated": step.truncated}
        playing = np.flatnonzero(active)
        columns["copy"].append(playing)
        for name, values in fields.items():
            columns[name].append(values.take(playing, 0))

    limit = loaded.plan.run.eval.max_steps
    scores = evaluate(loaded.agent.policy, loaded.env, seeds, limit, stochastic, on_step=keep)
    rows = {name: np.concatenate(columns.pop(name)) for name in list(columns)}
    copies = rows.pop("copy")
    for copy, total in enumerate(scores.returns):
        own = np.flatnonzero(copies == copy)
        episode = {name: values[own] for name, values in rows.items()}
        episode["truncated"][-1] |= not episode["terminated"][-1]  # It was cut at eval.max_steps.
        yield episode, total


def default_path(loaded: Loaded) -> Path:
    paths = (loaded.folder.path / f"dataset-v{version}" for version in itertools.count())
    return next(path for path in paths if not path.exists())


def record(
    loaded: Loaded, path: Path, count: int, seed: int | None, stochastic: bool, min_return: float | None
) -> list[float]:
    """Write `count` episodes that reach `min_return`, and give their returns."""
    env, first = loaded.env, FIRST_SEED if seed is None else seed
    seeds = range(first, first + count * (1 if min_return is None else _TRIES_FOR_EACH))
    returns: list[float] = []

    def episodes() -> Iterator[Arrays]:
        best = -np.inf
        for start in range(0, len(seeds), env.num_envs):
            for episode, total in _play(loaded, seeds[start : start + env.num_envs], stochastic):
                best = max(best, total)
                if min_return is None or total >= min_return:
                    returns.append(total)
                    yield episode
                if len(returns) == count:
                    return
        raise RunError(
            f"Only {len(returns)} of {len(seeds)} episodes reached a return of {min_return:g}, and the best "
            f"had {best:g}. Nothing was written. Lower --min-return, or train for longer."
        )

    source = {
        "run_id": loaded.folder.summary()["id"],
        "step": loaded.checkpoint.step,
        "env": redact(loaded.plan.as_dict()["env"]),
        "first_seed": first,
        "stochastic": stochastic,
        "min_return": min_return,
    }
    metadata = {"algorithm_name": loaded.plan.agent.target, "rlx": source}
    datasets.write(path, episodes(), env.observations, env.actions, metadata)
    return returns
