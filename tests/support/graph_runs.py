"""A small tank, whose rules are known, with its graph file, logs, fit and controller."""

import contextlib
import functools
import shutil
from pathlib import Path

import numpy as np
from helpers import write

from rlx.app import launch, overrides
from rlx.app.compose import compose
from rlx.graph import Simulator

GRAPH = """
metadata:
  graph:
    valve: [ts_level, gain]
    outflow: [level, valve]
    next_level: [level, outflow, rain]
  columns:
  - level_m: {dim: level, type: continuous, min: 0, max: 5}
  - opening: {dim: valve, type: discrete, min: 0, max: 1, num: 11}
  - litres: {dim: outflow, type: continuous}
  - raining: {dim: rain, type: category, values: [0, 1]}
  - k: {dim: gain, type: continuous, min: 0, max: 1}
  expert_functions:
    next_level: {node_function: physics.balance}
  tunable: [gain]
  nodes:
    level: {ts: 3}
"""
PHYSICS = "def balance(data):\n    return data['level'] - data['outflow'] + 0.1 + 0.2 * data['rain']\n"
REWARD = "def get_reward(data):\n    return -(data['next_level'] - 2) ** 2\n"
QUICK = "compile=false", "tracking.enabled=false", "log_level=error"
CONSTANT = "agent.schedules={lr:null,rollout_coef:null}"
SMALL_FIT = (
    "steps=20",
    "eval.every=10",
    "agent.rollout_steps=10",
    "agent.members=2",
    "agent.horizon=2",
    "network.hidden=[8]",
)
SMALL_CONTROLLER = (
    *(
        "env.num_envs=8",
        "agent.rollout_steps=8",
        "agent.batch_size=32",
        "agent.epochs=1",
        "network.hidden=[8]",
    ),
    *("steps=128", "pretrain.updates=2", "eval.every=64", "eval.episodes=8", "env.horizon=6"),
)


def tank(trajectories=20, steps=15, noise=0.25):
    """The logs, as an npz holds them."""
    rng = np.random.default_rng(0)
    gain, level = rng.uniform(0, 1, (trajectories, 1)), rng.uniform(1, 3, (trajectories, 1))
    rows = []
    for _ in range(steps):
        valve = np.clip(0.3 * gain * level + noise * rng.normal(size=level.shape), 0, 1).round(1)
        outflow, rain = 0.25 * valve * level, rng.integers(2, size=level.shape)
        rows.append({"level": level, "valve": valve, "outflow": outflow, "rain": rain})
        level = rows[-1]["next_level"] = np.clip(level - outflow + 0.1 + 0.2 * rain, 0, 5)
    arrays = {name: np.stack([row[name] for row in rows], 1).reshape(-1, 1) for name in rows[0]}
    return arrays | {"gain": gain, "index": steps * np.arange(1, trajectories + 1)}


def write_tank(graph=GRAPH, logs=None):
    for name, text in {"graph.yaml": graph, "physics.py": PHYSICS, "reward.py": REWARD}.items():
        write(name, text)
    np.savez("logs.npz", **logs or tank())


def fit_settings(*more):
    return overrides.for_fit("graph.yaml", ["logs.npz", *QUICK, *SMALL_FIT, *more])


def controller_settings(*more):
    return [
        "env=graph",
        "env.model=fit",
        "env.control=valve",
        "env.reward=reward.py",
        *QUICK,
        *SMALL_CONTROLLER,
        *more,
    ]


def tiny_fit(*more):
    """Write the tank's files in the working directory, and fit them in ./fit."""
    write_tank()
    return launch.train(compose(fit_settings("run_dir=fit", *more)))


def tiny_controller(*more):
    """Train in ./fit, into ./controller."""
    return launch.train(compose(controller_settings("run_dir=controller", *more)))


@functools.cache
def _fitted_under(base):
    (folder := base / "fitted tank").mkdir()
    with contextlib.chdir(folder):
        tiny_fit(CONSTANT, "agent.lr=3e-2", "steps=40")
    return folder


def copy_of_a_fit(base):
    """Copy the tank's files and ./fit to the working directory. They are made once, under `base`."""
    shutil.copytree(_fitted_under(base), ".", dirs_exist_ok=True)
    return Simulator.load("fit")


def remove_the_users_files():
    for name in ("graph.yaml", "logs.npz", "physics.py", "reward.py"):
        Path(name).unlink()
