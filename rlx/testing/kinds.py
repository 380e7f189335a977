"""What envs and callbacks must do, as tests that pytest collects from a subclass.

class TestMine(EnvContract):
    overrides = ("env=mine",)

A network or a memory is tested by `AgentContract`, with an agent that uses it.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlx.app import launch
from rlx.app.compose import compose
from rlx.app.plan import check
from rlx.core.env import Env
from rlx.core.state import capture
from rlx.engine.checkpoints import Checkpoints
from rlx.io.own_code import use_working_directory
from rlx.testing.contract import MATCH, resumed_from_halfway, same_weights, untimed_metrics


class _InARun:
    overrides: Sequence[str] = ()
    """They select the plugin, and may replace any setting of the probe run."""
    _defaults: Sequence[str] = ()

    def arguments(self, *more: str) -> list[str]:
        use_working_directory()
        return [
            *("agent=ppo", "agent.rollout_steps=16", "agent.batch_size=16", "agent.epochs=1", "steps=256"),
            *("env.num_envs=2", "eval.every=64", "eval.episodes=2", "eval.max_steps=50", "log_every=32"),
            *("checkpoint.every=32", "checkpoint.keep=1000", "compile=false", "tracking.enabled=false"),
            *("log_level=error", *self._defaults, *self.overrides, *more),
        ]

    def test_a_run_with_it_resumes_bit_for_bit(self, tmp_path: Path) -> None:
        whole = launch.train(compose(self.arguments(f"run_dir={tmp_path / 'whole'}")))
        cut = resumed_from_halfway(whole, tmp_path / "cut")
        assert same_weights(cut, whole)
        assert untimed_metrics(cut) == untimed_metrics(whole)
        ours, theirs = (Checkpoints(run.checkpoints).find("last").state() for run in (cut, whole))
        np.testing.assert_equal(ours.get("callbacks"), theirs.get("callbacks"))


class CallbackContract(_InARun):
    _defaults = (f"env.id={MATCH}",)


def _play(env: Env, steps: int) -> list[Any]:
    """The results of random actions, which are the same at every call."""
    env.actions.space.seed(0)
    actions = (
        env.actions.stack([env.actions.space.sample() for _ in range(env.num_envs)]) for _ in range(steps)
    )
    return [copy.deepcopy(env.step(each)) for each in actions]


class EnvContract(_InARun):
    steps = 300
    """How many random steps each check takes."""

    def env(self) -> Env:
        return check(compose(self.arguments()).config).env.build()

    def test_what_it_gives_fits_its_spaces(self) -> None:
        with self.env() as env:
            first = copy.deepcopy(env.reset(range(env.num_envs)))
            steps = _play(env, self.steps)
        for obs in (first, *(step.obs for step in steps), *(step.next_obs for step in steps)):
            assert obs.keys() == {leaf.name for leaf in env.observations}
            for leaf in env.observations:
                values = obs[leaf.name]
                assert (values.shape, values.dtype) == ((env.num_envs, *leaf.shape), leaf.dtype), leaf.name
                assert ((leaf.low <= values) & (values <= leaf.high)).all(), f"{leaf.name} left its bounds"
        for step in steps:
            assert step.reward.shape == (env.num_envs,) and np.isfinite(step.reward).all()
            assert step.terminated.dtype == step.truncated.dtype == bool
            over = step.terminated | step.truncated
            assert sorted(step.ended) == np.flatnonzero(over).tolist()
            for name, values in step.obs.items():
                np.testing.assert_array_equal(values[~over], step.next_obs[name][~over])

    def test_the_seeds_decide_its_episodes(self) -> None:
        with self.env() as env:
            first, again = (
                (copy.deepcopy(env.reset(range(env.num_envs))), _play(env, self.steps)) for _ in range(2)
            )
        np.testing.assert_equal(again, first)

    def test_another_instance_goes_on_from_its_state(self) -> None:
        with self.env() as env, self.env() as other:
            env.reset(range(env.num_envs))
            last = _play(env, 7)[-1]
            obs, restarted = other.restore(copy.deepcopy(capture(env)))
            assert not restarted
            np.testing.assert_equal(obs, last.obs)
            np.testing.assert_equal(_play(other, self.steps), _play(env, self.steps))
