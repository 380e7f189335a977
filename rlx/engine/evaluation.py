"""Scoring a policy on seeded episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from rlx.core.env import Env, EnvStep
from rlx.core.errors import RunError, describe
from rlx.core.spaces import Arrays
from rlx.core.state import GlobalRandom
from rlx.engine.config import EvalConfig
from rlx.engine.player import Player
from rlx.engine.tally import Tally
from rlx.nn.policy import Policy

# An env with no time limit can hold a poor greedy policy for ever.
DEFAULT_MAX_STEPS = 10_000
_SAMPLE_STEPS = 64

OnStep = Callable[[Arrays, Arrays, EnvStep, np.ndarray], None]
"""Gets each step's observations, the env's actions, the result, and which copies are still playing."""


class Stopped(Exception):
    """The caller asked to stop before the last episode had ended."""


@dataclass
class Scores:
    episodes: list[dict[str, float]] = field(default_factory=list)
    """Each one's `return`, `length` and the numbers of its last `info`, in the order of the seeds."""
    cut_short: int = 0
    """How many episodes were ended by `eval.max_steps`."""
    observations: list[Arrays] = field(default_factory=list)
    """Some of the batches that the policy saw, with its recurrent state."""

    def means(self) -> dict[str, float]:
        tally = Tally()
        for episode in self.episodes:
            tally.add(episode)
        return tally.means()

    @property
    def returns(self) -> list[float]:
        return [episode["return"] for episode in self.episodes]


def final_seeds(config: EvalConfig) -> range:
    return range(config.seed, config.seed + (config.final_episodes or config.episodes))


def periodic_seeds(config: EvalConfig) -> range:
    """Apart from the final seeds below them, and from the training seeds, which start at 2^30."""
    return range(config.seed + 2**29, config.seed + 2**29 + config.episodes)


def evaluate(
    policy: Policy,
    env: Env,
    seeds: Sequence[int],
    max_steps: int | None,
    stochastic: bool = False,
    stopping: Callable[[], bool] = lambda: False,
    on_step: OnStep | None = None,
) -> Scores:
    """Play one whole episode for each seed, so that short episodes are not favoured."""
    scores = Scores()
    player = Player(policy, env.num_envs, seeds[0] if stochastic else None)
    limit = max_steps or env.time_limit or DEFAULT_MAX_STEPS

    def act(obs: Arrays) -> Arrays:
        if stopping():
            raise Stopped
        if len(scores.observations) < _SAMPLE_STEPS:
            scores.observations.append({name: values.copy() for name, values in (obs | player.state).items()})
        return player.act(obs)

    # Training must not depend on how often it is evaluated, even if the env uses the shared generators.
    shared = GlobalRandom.state_dict()
    GlobalRandom.seed(seeds[0])
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seeds[0])
            for first in range(0, len(seeds), env.num_envs):
                player.reset()
                _play(env, act, seeds[first : first + env.num_envs], limit, scores, on_step)
    except Stopped:
        raise
    except Exception as error:
        raise RunError(f"In evaluation the env {env.id} failed: {describe(error)}") from error
    finally:
        GlobalRandom.load_state_dict(shared)
    return scores


def _play(
    env: Env,
    act: Callable[[Arrays], Arrays],
    seeds: Sequence[int],
    limit: int,
    scores: Scores,
    on_step: OnStep | None,
) -> None:
    active = np.arange(env.num_envs) < len(seeds)
    obs = env.reset(np.resize(seeds, env.num_envs).tolist())
    returns, lengths = np.zeros(env.num_envs), np.zeros(env.num_envs)
    numbers: dict[int, dict[str, float]] = {}
    for _ in range(limit):
        if not all(np.isfinite(values[active]).all() for values in obs.values() if values.dtype.kind == "f"):
            raise RunError("it gave an observation that is NaN or infinite")
        if on_step:
            obs = {name: values.copy() for name, values in obs.items()}  # The env may reuse its arrays.
        step = env.step(actions := act(obs), active)
        if on_step:
            on_step(obs, actions, step, active)
        np.add(returns, step.reward, out=returns, where=active)
        lengths += active
        obs = step.obs
        for copy in step.ended:
            if active[copy]:
                numbers[copy], active[copy] = step.ended[copy], False
        if len(numbers) == len(seeds):
            break
    if not np.isfinite(returns).all():
        raise RunError("it gave a reward that is NaN or infinite")
    scores.cut_short += len(seeds) - len(numbers)
    for copy, (total, length) in enumerate(
        zip(returns[: len(seeds)].tolist(), lengths.tolist(), strict=False)
    ):
        scores.episodes.append(numbers.get(copy, {}) | {"return": total, "length": length})
