import json
import logging
import random
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import hydra
import numpy as np
import pytest
import torch
from helpers import onnx_actions, small, train
from in_process import cli

import rlx
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import same_weights


def test_importing_rlx_imports_nothing_else():
    check = "import sys, rlx; assert not {'numpy', 'torch', 'hydra', 'rlx.app'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_it_trains_evaluates_exports_and_resumes_as_the_commands_do():
    run = rlx.train(
        *small(), env={"id": "Pendulum-v1", "kwargs": {"g": 9}}, run_dir=Path("my run, é"), name="1"
    )
    same = train("ppo", "env.id=Pendulum-v1", "env.kwargs.g=9")
    assert same_weights(RunFolder(run.path), same)
    assert (run.path.name, run.config["name"], run.metrics[-1]["step"]) == ("my run, é", "1", 64)
    printed = json.loads(
        cli("eval", run.path, "--json", "--episodes", "3", "eval.seed=4", "--checkpoint", "last")
    )
    assert rlx.load(run.path, "last").evaluate(episodes=3, eval={"seed": 4}) == printed
    assert run.export("out/p.onnx").stat().st_size > 0
    assert (run.record(episodes=1) / "data").is_dir()
    assert run.resume(steps=96).summary["steps"] == 96
    with pytest.raises(rlx.InputError, match=r"Did you mean 'agent\.lr'"):
        rlx.train("agent.lrr=1")
    with pytest.raises(rlx.InputError, match="is not a folder"):
        rlx.load("nowhere")


def test_it_acts_on_single_observations():
    run, env = rlx.train(*small("ppo", "env.id=Pendulum-v1")), gym.make("Pendulum-v1")
    (obs, _), total = env.reset(seed=run.summary["eval_seed"]), 0
    shipped = onnx_actions(run.path / "policy.onnx", obs=obs[None])["action"][0]
    np.testing.assert_allclose(run.act(obs), shipped, atol=1e-5)
    assert run.act(obs, stochastic=True) != run.act(obs, stochastic=True)
    run.reset()
    for _ in range(200):
        obs, reward, *_ = env.step(run.act(obs))
        total += reward
    assert total == pytest.approx(run.evaluate(episodes=1)["eval_return_mean"], rel=1e-4)
    with pytest.raises(rlx.InputError, match="not one observation"):
        run.act([obs, obs])

    taxi = rlx.train(*small("ppo", "env.id=Taxi-v4", "env.max_episode_steps=5"))
    assert [taxi.act(7, mask) for mask in np.eye(6, dtype=np.int8)] == list(range(6))
    with pytest.raises(rlx.InputError, match="needs the env's mask"):
        taxi.act(7)


def test_it_acts_under_a_mask_that_is_nested_like_the_action():
    run, env = rlx.train(*small("ppo", "env.id=task_envs:Panel-v0")), gym.make("task_envs:Panel-v0")
    obs, info = env.reset(seed=0)
    for _ in range(5):  # The env fails on a forbidden action.
        obs, _, _, over, info = env.step(run.act(obs, info["action_mask"]))
    assert over


def test_a_call_leaves_the_process_as_it_was():
    def state():
        ours = logging.getLogger("rlx")
        return (
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            [(each.level, each.propagate, list(each.handlers)) for each in (logging.root, ours)],
            (torch.get_num_threads(), torch.get_deterministic_debug_mode(), torch.is_grad_enabled()),
            torch.utils.deterministic.fill_uninitialized_memory,
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
            list(sys.argv),
        )

    logging.getLogger("rlx").setLevel(logging.NOTSET)
    logging.getLogger("rlx").propagate = torch.utils.deterministic.fill_uninitialized_memory = True
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("a: 1")
    with hydra.initialize_config_dir(str(Path("theirs").absolute()), version_base=None), torch.no_grad():
        before = state()
        rlx.train(*small(), agent={"lr": 0.1}).evaluate()
        assert state() == before
        assert hydra.compose("config") == {"a": 1}
