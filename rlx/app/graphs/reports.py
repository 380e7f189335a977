"""The HTML reports of a fit and of a controller."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.app.graphs import measures, plots, responses, tables
from rlx.app.graphs.actions import SHOWN_STEPS, Actions
from rlx.app.graphs.validation import DRAWS, Validation, some
from rlx.app.pages.writing import write_page
from rlx.engine.player import Player
from rlx.graph.simulated import Simulated
from rlx.graph.simulator import Simulator
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise

log = logging.getLogger(__name__)
_SHADOWED_TRAJECTORIES = 64


def write_validation(validation: Validation, path: Path, files: Sequence[Path] = ()) -> dict[str, Any]:
    metrics, rollouts, histograms = validation.metrics(), [], []
    for name, at, column in validation.columns[: plots.MOST_COLUMNS]:
        trials = {"one step": validation.one_step.get(name), "rollout": validation.rollout.get(name)}
        for kind, trial in trials.items():
            if trial and (counts := ~np.isnan(trial.logged[..., at])).any():
                drawn = trial.samples[:, counts, at].ravel()
                histograms.append(plots.histogram(name, column, trial.logged[counts, at], drawn, kind))
        if rollout := trials["rollout"]:
            for start in np.unique(np.linspace(0, rollout.logged.shape[1] - 1, plots.EXAMPLES).astype(int)):
                logged = rollout.logged[:, start, at]
                samples = rollout.samples[:, ~np.isnan(logged), start, at]
                band = None if column.values else np.quantile(samples, [0.05, 0.95], 0)
                middle = measures.consensus(column, samples)
                rollouts.append(
                    plots.over_time(name, column, logged[: len(middle)], middle, "simulated", band)
                )
    write_page(
        "graphs/fit.html",
        path,
        files=files,
        rows=len(validation.recording.logs),
        steps=validation.steps,
        draws=DRAWS,
        replayed=validation.replayed,
        recurrent=[k for k, node in validation.simulator.model.learned.items() if node.memory],
        numbers=tables.fit_table(metrics),
        left_out=max(len(validation.columns) - plots.MOST_COLUMNS, 0),
        rollouts=rollouts,
        histograms=histograms,
        responses=responses.responses(validation),
        most_responses=responses.MOST_CHARTS,
    )
    return metrics


def write_fit_report(simulator: Simulator, path: Path) -> dict[str, Any]:
    metrics = write_validation(Validation(simulator), path)
    log.info("%s", tables.fit_text(metrics))
    return metrics


@torch.no_grad()
def _episodes(policy: Policy, env: Simulated, seed: int) -> list[dict[str, Any]]:
    """Charts of a few simulated episodes, each beside the logs that follow its start."""
    world, logs, count = env.world, env.simulator.logs, plots.EXAMPLES
    noise, player = Noise(torch.Generator().manual_seed(seed)), Player(policy, count)
    state, going_on, seen = world.begin(count, noise), torch.ones(count, 1, dtype=torch.bool), []
    first, ends = state["#row"].numpy(), state["#end"].numpy()
    for _ in range(min(world.horizon, SHOWN_STEPS)):
        actions = player.act({name: values.numpy() for name, values in world.observe(state).items()})
        after = world.advance(state, {name: torch.from_numpy(v) for name, v in actions.items()}, noise)
        values = state | world.controls.by_node(after.state["#previous"])
        seen.append({name: values[name][:, 0].where(going_on, torch.nan) for name in world.watched})
        state, going_on = after.state, going_on & ~after.terminated[:, None]
    rows, charts = first + np.arange(len(seen))[:, None], []
    names = dict.fromkeys((*world.controls.names, *world.watched))
    columns = [(name, *each) for name in names for each in enumerate(world.graph.nodes[name].columns)]
    for name, at, column in columns[: plots.MOST_COLUMNS]:
        logged = np.where(rows < ends, logs.values[name][np.minimum(rows, ends - 1), at], np.nan)
        ours = np.stack([step[name][:, at] for step in seen])
        charts += [
            plots.over_time(name, column, *pair, "controller") for pair in zip(logged.T, ours.T, strict=True)
        ]
    return charts


def write_controller_report(loaded: Any, forecast: dict[str, Any], path: Path) -> None:
    env, policy = loaded.env, loaded.agent.policy
    simulator, logs = env.simulator, env.simulator.logs
    which = some(np.arange(len(logs.ends)), _SHADOWED_TRAJECTORIES)
    starts, ends = logs.starts[which], logs.ends[which]
    # Few trajectories may each be followed for longer.
    ends = np.minimum(ends, starts + SHOWN_STEPS * (1 if len(which) > plots.EXAMPLES else 5))
    members = range(simulator.shape.members)
    write_page(
        "graphs/controller.html",
        path,
        forecast=forecast,
        number=tables.number,
        judges=members[simulator.span(env.config.members)],
        all_trained=env.config.members == "all",
        episodes=_episodes(policy, env, loaded.plan.run.eval.seed),
        actions=Actions(env.shipped(policy)[0], simulator.process.recording, starts, ends).section(),
    )
