"""What a controller is predicted to earn in the real process, and how sure that is."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from rlx.app.graphs.scoring import Scorer
from rlx.engine.evaluation import evaluate
from rlx.graph.simulated import Simulated
from rlx.nn.policy import Policy

log = logging.getLogger(__name__)

_EPISODES_FOR_EACH_MEMBER = 200
_MOST_LOGGED_ROWS = 200_000


def _logged_return(env: Simulated) -> tuple[float, float]:
    """The logs' own return over the same starts and horizon, and how many separate episodes that is worth."""
    world, logs = env.world, env.simulator.logs
    rows = np.arange(len(logs))
    if world.from_first:
        rows = rows[rows - logs.starts[logs.trajectory(rows)] < world.horizon]
    episodes = len(world.start_rows) if world.from_first else len(rows) / world.horizon
    rewards = world.logged_rewards(env.simulator, rows[:: 1 + len(rows) // _MOST_LOGGED_ROWS])
    steps = len(rows) / episodes if world.from_first and world.termination else world.horizon
    return float(rewards.mean() * steps), episodes


def _imitated_return(env: Simulated, seed: int) -> float | None:
    """The return of the graph's own model of the logging controller, if the fit made one."""
    simulator, world = env.simulator, env.world
    if simulator.unfitted or env.config.tunable:
        return None
    scorer = Scorer(simulator, Path(env.config.reward), world.start_rows, world.horizon)
    found = float(scorer.returns([{}], env.num_envs, "all", seed).mean())
    if not np.isfinite(found):
        log.warning("The simulated logging controller's reward is not finite, so the interval leaves it out.")
        return None
    return found


def forecast(policy: Policy, scored_in: Simulated, seed: int) -> dict[str, Any]:
    """The interval joins four doubts: between members, over the few logged starts, the simulator's error on
    the one controller whose return is known, and the part of the gain that is made outside the logs."""
    members = scored_in.simulator.shape.members
    config = dataclasses.replace(
        scored_in.config, members="all", graph=None, num_envs=members * _EPISODES_FOR_EACH_MEMBER
    )
    env = Simulated(config, scored_in.simulator)
    seeds = range(seed, seed + env.num_envs)
    env.reset(seeds)
    member = env.running.state["#member"].argmax(1)[:, 0].numpy()
    scores = evaluate(policy, env, seeds, None)
    returns = np.array(scores.returns)
    by_member = np.array([returns[member == each].mean() for each in range(members)])
    predicted = by_member[env.simulator.span(scored_in.config.members)].mean()

    logged, episodes = _logged_return(env)
    imitated = _imitated_return(env, seed)
    doubts = (
        stats.t.ppf(0.975, members - 1) * by_member.std(ddof=1),
        stats.t.ppf(0.975, max(episodes - 1, 1)) * returns.std() / np.sqrt(episodes),
        0 if imitated is None else imitated - logged,
        scores.means()["outside"] * (predicted - logged),
    )
    reach = float(np.linalg.norm(doubts))
    return {
        "predicted_return": float(predicted),
        "interval": [float(predicted - reach), float(predicted + reach)],
        "logged_return": logged,
        "simulated_logged_return": imitated,
        "member_returns": by_member.tolist(),
        "outside_share": scores.means()["outside"],
        "horizon": env.world.horizon,
    }
