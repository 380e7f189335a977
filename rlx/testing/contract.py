"""What every agent, and every source, must do, as tests that pytest collects from a subclass.

class TestMine(AgentContract):
    overrides = ("agent=mine",)
"""

import contextlib
import functools
import os
import shutil
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import onnxruntime
from gymnasium.spaces import Discrete

from rlx.app import launch
from rlx.app.compose import compose
from rlx.app.display import Display
from rlx.app.plan import Plan, check
from rlx.app.training import build
from rlx.core.spaces import Arrays, Layout
from rlx.core.state import capture
from rlx.engine.accelerate import accelerate
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.loop import Trainer
from rlx.io import datasets
from rlx.io.own_code import use_working_directory
from rlx.io.run_folder import RunFolder
from rlx.testing.forking import run_forked
from rlx.testing.probes import MATCH_STEPS, Match

MATCH = "rlx.testing.probes:Match-v0"


@contextlib.contextmanager
def built(*overrides: str) -> Iterator[Trainer]:
    """The trainer that `rlx train` would run, eager and with no run folder."""
    plan = check(compose(overrides).config)
    with Display.open("error") as display, plan.env.build() as env, build(plan, env, display) as training:
        trainer = training.trainer
        trainer.learner.schedule(0, 0.0)
        yield trainer


def last_weights(run: RunFolder) -> Arrays:
    return Checkpoints(run.checkpoints).find("last").weights()


def same_weights(first: RunFolder, second: RunFolder) -> bool:
    ours, theirs = last_weights(first), last_weights(second)
    return ours.keys() == theirs.keys() and all(
        ours[name].tobytes() == theirs[name].tobytes() for name in ours
    )


def untimed_metrics(run: RunFolder) -> list[dict[str, float]]:
    return [
        {key: v for key, v in row.items() if not key.startswith("time/")} for row, _ in run.read_metrics()
    ]


def resumed_from_halfway(whole: RunFolder, folder: Path) -> RunFolder:
    """A copy of a finished run that has kept its checkpoints, cut to what a kill would leave and resumed."""
    cut = RunFolder(shutil.copytree(whole.path, folder))
    Checkpoints(cut.checkpoints).drop_after(whole.summary()["steps"] // 2)
    cut.update_summary(status="running")
    return launch.resume(str(cut.path), [])


def onnx_returns(policy: Path, env: gym.Env, seeds: Sequence[int]) -> list[float]:
    """Play an exported policy with nothing but ONNX Runtime."""
    runtime = onnxruntime.InferenceSession(policy)
    observations, actions = Layout(env.observation_space, "obs"), Layout(env.action_space, "action")
    widths = {each.name: each.shape[1] for each in runtime.get_inputs() if each.name.startswith("state.")}
    names, returns = [each.name for each in runtime.get_outputs()], []
    for seed in seeds:
        (obs, _), total, over = env.reset(seed=seed), 0.0, False
        state = {name: np.zeros((1, width), np.float32) for name, width in widths.items()}
        while not over:
            outputs = dict(zip(names, runtime.run(names, observations.stack([obs]) | state), strict=True))
            [action], state = actions.unstack(outputs), {name: outputs[f"next_{name}"] for name in state}
            assert env.action_space.contains(action), f"{action!r} is not in {env.action_space}"
            obs, reward, terminated, truncated, _ = env.step(action)
            total, over = total + float(reward), terminated or truncated
        returns.append(total)
    return returns


@functools.cache
def perfect_play(continuous: bool) -> tempfile.TemporaryDirectory:
    """A folder whose `match-v0` is a dataset of the probe env, played perfectly."""
    env, folder, episodes = Match(continuous), tempfile.TemporaryDirectory(), []
    observations, actions = Layout(env.observation_space, "obs"), Layout(env.action_space, "action")
    for seed in range(20):
        seen, taken = [env.reset(seed=seed)[0]], []
        for _ in range(MATCH_STEPS):
            taken.append(env.best_action())
            seen.append(env.step(taken[-1])[0])
        last = np.arange(MATCH_STEPS) == MATCH_STEPS - 1
        fields = {"obs": np.array(seen[:-1]), "next_obs": np.array(seen[1:]), "env.action": np.array(taken)}
        episodes.append(
            fields | {"reward": np.ones(MATCH_STEPS), "terminated": last & False, "truncated": last}
        )
    datasets.write(Path(folder.name, "match-v0"), episodes, observations, actions, {})
    return folder


class AgentContract:
    overrides: Sequence[str] = ()
    """They select the agent, and may replace any setting of the probe run."""
    compiled = True
    """Set it to False for a quick check with no compiling."""

    @functools.cached_property
    def plan(self) -> Plan:
        use_working_directory()
        return check(compose([*self.overrides, "dataset=any"]).config)

    def arguments(self, *more: str) -> list[str]:
        plan = self.plan
        agent = plan.agent
        continuous = agent.cls.objection(Layout(Discrete(2), "action")) is not None
        continuous = plan.env.config.kwargs.get("continuous", continuous)
        rounds = ["agent.updates=12", "agent.warmup=96"] if agent.config.replays else ["agent.epochs=6"]
        if plan.memory.cls.demonstrates or plan.run.pretrain.updates:
            rounds.append(f"dataset={perfect_play(continuous).name}/match-v0")
        return [
            *(f"env.id={MATCH}", f"env.kwargs.continuous={continuous}", "env.num_envs=4", "steps=1600"),
            *("agent.rollout_steps=8", "agent.batch_size=32", "agent.lr=5e-3", "agent.gamma=0.5", *rounds),
            *("network.hidden=[32,32]", "eval.every=400", "eval.episodes=5", "eval.final_episodes=20"),
            *("checkpoint.every=200", "tracking.enabled=false", "log_level=error"),
            f"compile={self.compiled and ('auto' if 'compiles' in agent.cls.exempt else True)}",
            *self.overrides,
            *more,
        ]

    def train(self, folder: Path, *more: str) -> RunFolder:
        return launch.train(compose(self.arguments(f"run_dir={folder}", *more)))

    def test_it_learns_and_its_onnx_scores_the_same(self, tmp_path: Path) -> None:
        run, exempt = self.train(tmp_path / "run"), self.plan.agent.cls.exempt
        summary = run.summary()
        assert summary["compiled"] is (self.compiled and "compiles" not in exempt)
        assert "learns" in exempt or summary["eval_return_mean"] > 0.85 * MATCH_STEPS
        env = gym.make(MATCH, **run.config()["env"]["kwargs"])
        returns = onnx_returns(run.policy_file, env, range(summary["eval_seed"], summary["eval_seed"] + 20))
        if "repeats" not in exempt:
            np.testing.assert_allclose(np.mean(returns), summary["eval_return_mean"], rtol=1e-5)

    def test_the_seed_decides_the_weights(self, tmp_path: Path) -> None:
        first, again, other = (
            self.train(tmp_path / name, "steps=256", f"seed={seed}")
            for name, seed in zip("abc", (1, 1, 2), strict=True)
        )
        assert same_weights(first, again)
        assert "learns" in self.plan.agent.cls.exempt or not same_weights(first, other)

    def test_a_killed_run_resumes_bit_for_bit(self, tmp_path: Path) -> None:
        command = ["train", *self.arguments("steps=640", f"run_dir={tmp_path / 'cut'}")]
        # An offline agent takes env steps only in its evaluations.
        step = MATCH_STEPS + 1 if getattr(self.plan.agent.config, "offline", False) else 141
        code, output = run_forked(command, {"RLX_PROBE_SIGNAL": f"KILL:{step}"})
        assert code == -9, output
        assert 0 < RunFolder(tmp_path / "cut").summary()["steps"] < 640
        resumed, whole = launch.resume(str(tmp_path / "cut"), []), self.train(tmp_path / "whole", "steps=640")
        assert [row["step"] for row in untimed_metrics(resumed)] == [
            row["step"] for row in untimed_metrics(whole)
        ]
        if "resumes_exactly" not in self.plan.agent.cls.exempt:
            assert same_weights(resumed, whole)
            assert untimed_metrics(resumed) == untimed_metrics(whole)

    def test_compiled_agrees_with_eager(self) -> None:
        exempt = self.plan.agent.cls.exempt
        if not self.compiled or "compiles" in exempt:
            raise unittest.SkipTest(exempt.get("compiles", "this contract is set not to compile"))
        results: list[Any] = []
        for compiled in (False, True):
            # A large epsilon, since Adam turns rounding in a tiny gradient into a whole step.
            with built(*self.arguments("agent.adam_eps=1e-3", "agent.rmsprop_eps=1e-3")) as trainer:
                assert accelerate(trainer.steps, compiled, lambda text: None) is compiled
                if trainer.pretraining:
                    trainer.pretraining.run(lambda: False)
                for _ in range(5):
                    trainer.round(lambda: False)
                results.append(
                    capture(trainer.agent)
                    | trainer.learner.drain_metrics()
                    | {"action": trainer.collector.chunk["action"]}
                )
        assert "learns" in exempt or "loss/total" in results[0]
        for name, eager in results[0].items():
            np.testing.assert_allclose(results[1][name], eager, rtol=1e-3, atol=1e-4, err_msg=name)


class SourceContract(AgentContract):
    """For a source with actors, and an agent that collects in step with them."""

    def test_one_actor_gives_the_local_run(self, tmp_path: Path) -> None:
        remote = self.train(tmp_path / "remote", "steps=256", "source.actors=1", "source.asynchronous=false")
        alone = [each for each in self.arguments("steps=256") if not each.startswith("source")]
        local = launch.train(compose([*alone, f"run_dir={tmp_path / 'local'}"]))
        assert same_weights(remote, local)
        for ours, theirs in zip(untimed_metrics(remote), untimed_metrics(local), strict=True):
            assert {key: value for key, value in ours.items() if not key.startswith("source/")} == theirs

    def test_a_killed_run_resumes_bit_for_bit(self, tmp_path: Path) -> None:
        whole = self.train(
            tmp_path / "whole", "steps=640", "checkpoint.keep=100", "source.asynchronous=false"
        )
        cut = resumed_from_halfway(whole, tmp_path / "cut")
        assert same_weights(cut, whole)
        assert untimed_metrics(cut) == untimed_metrics(whole)

    def test_a_dead_actor_is_replaced(self, tmp_path: Path) -> None:
        with mock.patch.dict(os.environ, RLX_PROBE_SIGNAL="KILL:50"):
            run = self.train(tmp_path / "run", "steps=256", "source.actors=1", "eval.every=null")
        assert run.summary()["status"] == "finished"
        assert untimed_metrics(run)[-1]["source/replaced_actors"] == 1

    def test_compiled_agrees_with_eager(self) -> None:
        raise unittest.SkipTest("a source compiles nothing")
