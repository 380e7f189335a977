"""The commands and the Python API: their work in a process that has its imports, and as whole processes."""

import contextlib
import functools
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
import yaml
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import rlx
from rlx.app.compare.command import compare
from rlx.app.overrides import for_fit
from widths.case import Case, once, steady

# An untrained policy's episodes all last 200 steps, so both sides do the same work.
_ENV, _COPIES = "MountainCar-v0", 10
_QUIET = "tracking.enabled=false", "log_level=error", "threads=1", "device=cpu"
_BRIEF = "eval.every=null", "checkpoint.every=null"


def _new(name: str) -> Path:
    return Path(tempfile.mkdtemp(dir=".")).absolute() / name


@functools.cache
def _run(width: int = 64) -> rlx.Run:
    small = "steps=64", "agent.rollout_steps=64", "agent.epochs=1", f"network.hidden=[{width},{width}]"
    return rlx.train("agent=ppo", f"env.id={_ENV}", "compile=false", *small, *_QUIET, *_BRIEF)


@functools.cache
def _sb3_file(width: int = 64) -> Path:
    PPO("MlpPolicy", _ENV, policy_kwargs={"net_arch": [width, width]}).save(path := _new("model.zip"))
    return path


@functools.cache
def dataset() -> Path:
    return _run().record(episodes=10, stochastic=True)


def _score(model: PPO | DQN, episodes: int = 10) -> None:
    evaluate_policy(model, make_vec_env(_ENV, _COPIES), episodes)


def _evaluate(episodes: int) -> dict:
    run, file = _run(), _sb3_file()
    ours = once(lambda: run.evaluate(episodes=episodes))
    return {"rlx": ours, "sb3": once(lambda: _score(PPO.load(file), episodes))}


def _act(width: int) -> dict:
    run, model, (obs, _) = (
        rlx.load(_run(width).path),
        PPO.load(_sb3_file(width)),
        gym.make(_ENV).reset(seed=0),
    )
    theirs = steady(lambda: model.predict(obs, deterministic=True))
    return {"rlx": 1000 * steady(lambda: run.act(obs)), "sb3": 1000 * theirs}


def _load(width: int) -> dict:
    path, file, (obs, _) = _run(width).path, _sb3_file(width), gym.make(_ENV).reset(seed=0)
    return {
        "rlx": steady(lambda: rlx.load(path).act(obs)),
        "sb3": steady(lambda: PPO.load(file).predict(obs)),
    }


class _Exported(torch.nn.Module):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self.policy = PPO.load(file).policy

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(obs)).argmax(1)


def _export(cold: bool, width: int) -> dict:
    run, file = _run(width), _sb3_file(width)

    def theirs() -> None:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(_Exported(file).eval(), (torch.zeros(2, 2),), _new("sb3.onnx"), verbose=False)

    theirs()  # The exporter's imports belong to neither side.
    with mock.patch.dict(os.environ, {"RLX_CACHE_DIR": str(_new("cache"))} if cold else {}):
        return {"rlx": once(lambda: run.export(_new("rlx.onnx"))), "sb3": once(theirs)}


def _record(episodes: int) -> dict:
    dataset()
    return {"rlx": once(lambda: _run().record(_new("dataset"), episodes=episodes))}


def _train(steps: int) -> dict:
    def ours(steps: int) -> rlx.Run:
        return rlx.train("agent=ppo", f"env.id={_ENV}", f"steps={steps}", *_QUIET, *_BRIEF)

    def theirs() -> None:
        _score(model := PPO("MlpPolicy", _ENV).learn(steps))
        model.save(_new("model.zip"))

    compiled = ours(1).summary["compiled"]
    return {"rlx": once(lambda: ours(steps)), "sb3": once(theirs), "compiled": compiled}


def _resume(rows: int) -> dict:
    """A DQN that holds this many transitions goes on for 100 steps of each copy, and is scored and saved."""
    copies, folder = f"env.num_envs={_COPIES}", _new("sb3").parent
    same = f"agent.warmup={rows}", "agent.double=false", "agent.n_step=1", f"steps={rows}"
    run = rlx.train("agent=dqn", f"env.id={_ENV}", copies, *same, *_QUIET, *_BRIEF)
    shape = {"net_arch": [256, 256]}
    model = DQN("MlpPolicy", make_vec_env(_ENV, _COPIES), batch_size=128, policy_kwargs=shape)
    model.replay_buffer.pos = model.num_timesteps = rows // _COPIES

    def save(model: DQN) -> None:
        model.save(folder / "model")
        model.save_replay_buffer(folder / "replay")

    def theirs() -> None:
        model = DQN.load(folder / "model", make_vec_env(_ENV, _COPIES))
        model.load_replay_buffer(folder / "replay")
        _score(model.learn(100 * _COPIES, reset_num_timesteps=False))
        save(model)

    save(model)
    ours = once(lambda: run.resume(steps=rows + 100 * _COPIES))
    return {"rlx": ours, "sb3": once(theirs), "compiled": run.summary["compiled"]}


def _many_runs(count: int) -> Path:
    """Copies of one run, in groups of five seeds."""
    top, run = _new("runs"), _run()
    config, summary, rng = run.config, run.summary, np.random.default_rng(0)
    for number in range(count):
        shutil.copytree(run.path, folder := top / str(number), ignore=shutil.ignore_patterns("dataset*"))
        config["seed"], config["agent"]["lr"] = number % 5, 1e-4 * (1 + number // 5)
        summary["eval_means"]["return"] = rng.normal()
        (folder / "config.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
        (folder / "summary.json").write_text(json.dumps(summary))
    return top


def _compare(count: int) -> dict:
    top = _many_runs(count)
    with contextlib.redirect_stdout(io.StringIO()):
        return {"rlx": steady(lambda: compare([str(top)], None, False, None, top / "report.html"))}


_GRAPH = """
metadata:
  graph: {valve: [level], next_level: [level, valve]}
  columns:
  - level: {dim: level, type: continuous}
  - valve: {dim: valve, type: continuous, min: 0, max: 1}
data: {time: time}
"""


@functools.cache
def _logs(rows: int) -> tuple[Path, Path]:
    valve = np.random.default_rng(0).random(rows)
    level = pd.Series(valve).shift(fill_value=0.5).ewm(alpha=0.1).mean()
    times = pd.date_range("2024-01-01", periods=rows, freq="1min")
    pd.DataFrame({"time": times, "level": level, "valve": valve}).to_csv(
        file := _new("logs.csv"), index=False
    )
    (graph := file.with_name("graph.yaml")).write_text(_GRAPH)
    return graph, file


def _fit(rows: int) -> dict:
    def fit(rows: int, steps: int) -> rlx.Run:
        graph, file = _logs(rows)
        return rlx.train(*for_fit(graph, [str(file), f"steps={steps}", *_QUIET]))

    first = once(lambda: fit(500, 1))
    runs: list[rlx.Run] = []
    seconds = once(lambda: runs.append(fit(rows, 500)))
    return {"rlx": seconds, "compiled": runs[0].summary["compiled"], "compiling": first}


CASES = {
    "train": Case("`rlx.train`, PPO, steps", _train, (2048, 20480)),
    "load": Case("`rlx.load` and one action, width", _load, (64, 640)),
    "act": Case("1,000 of `Run.act`, width", _act, (64, 640)),
    "eval": Case("episodes", _evaluate, (10, 100)),
    "export": Case("width", functools.partial(_export, False), (64, 640)),
    "export_new": Case("with an empty cache, width", functools.partial(_export, True), (64, 640)),
    "resume": Case("DQN, rows held", _resume, (10_000, 100_000)),
    "record": Case("episodes", _record, (100, 1000)),
    "compare": Case("with a report, runs", _compare, (20, 200)),
    "fit": Case("500 updates, rows of logs", _fit, (10_000, 100_000)),
}

_SB3_EVAL = f"""
import sys
from stable_baselines3 import PPO
from stable_baselines3.common import env_util, evaluation
evaluation.evaluate_policy(PPO.load(sys.argv[1]), env_util.make_vec_env("{_ENV}", {_COPIES}), 10)
"""


def _python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return once(lambda: subprocess.run(command, check=True, capture_output=True))


def _eval_process(episodes: int) -> dict:
    ours = _python("-m", "rlx", "eval", _run().path, "--episodes", episodes)
    return {"rlx": ours, "sb3": _python("-c", _SB3_EVAL, _sb3_file())}


def _process(*arguments: object) -> dict:
    return {"rlx": _python("-m", "rlx", *arguments)}


PROCESSES = {
    "eval": Case("episodes", _eval_process, (10,)),
    "export": Case("width", lambda width: _process("export", _run(width).path), (64,)),
    "record": Case("episodes", lambda count: _process("record", _run().path, "--episodes", count), (100,)),
    "compare": Case("runs", lambda count: _process("compare", _many_runs(count)), (20,)),
}
