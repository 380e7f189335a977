import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import small, train, write
from in_process import own_plugins  # noqa: F401
from rlx.plugins.envs.tensor import Tensor, TensorConfig

from rlx.app import launch
from rlx.app.compose import compose
from rlx.core import InputError, capture
from rlx.engine import rolling
from rlx.engine.accelerate import accelerate
from rlx.testing.contract import built

STATES = {"CartPole-v1": ("place", "speed", "angle", "spin"), "Pendulum-v1": ("angle", "spin")}
CLOCK = """
import torch
from gymnasium.spaces import Box, Discrete
from rlx.nn import Transition, World

class Clock(World):
    observation_space, action_space, time_limit = Box(0, 9, (1,)), Discrete(2), 3

    def begin(self, batch, noise):
        return {"time": 0 * noise.uniform(batch, 1)}

    def observe(self, state):
        return {"obs": state["time"]}

    def advance(self, state, actions, noise):
        assert list(state) == ["time"]
        time = state["time"] + 1
        return Transition({"time": time}, time[:, 0], time[:, 0] > 9, info={"time": time[:, 0]})
"""


@pytest.mark.parametrize("name", STATES)
def test_it_follows_gymnasium_step_for_step(name):
    ours, theirs = Tensor(TensorConfig(id=name)), gym.make(name)
    assert (ours.observations.space, ours.actions.space) == (theirs.observation_space, theirs.action_space)
    assert ours.time_limit == theirs.spec.max_episode_steps
    theirs.action_space.seed(0)
    endings = set()
    for seed in range(6 if name == "CartPole-v1" else 2):
        obs = ours.reset([seed])["obs"][0]
        theirs.reset(seed=seed)
        ended = False
        while not ended:
            # Both systems are chaotic, so each step starts from one state.
            theirs.unwrapped.state = np.array([ours.running.state[part].item() for part in STATES[name]])
            balancing = name == "CartPole-v1" and seed == 0
            action = int(obs @ [0.1, 0.2, 3, 1] > 0) if balancing else theirs.action_space.sample()
            step = ours.step(ours.actions.stack([action]))
            obs, reward, terminated, truncated, _ = theirs.step(action)
            np.testing.assert_allclose(step.next_obs["obs"][0], obs, rtol=1e-6, atol=1e-7)
            assert step.reward[0] == pytest.approx(reward, rel=1e-6)
            assert (step.terminated[0], step.truncated[0]) == (terminated, truncated)
            ended = terminated or truncated
        endings.add(terminated)
    assert endings == {False, name == "CartPole-v1"}


@pytest.mark.parametrize(("name", "reach"), [("CartPole-v1", [0.05] * 4), ("Pendulum-v1", [np.pi, 1])])
def test_episodes_start_as_gymnasiums_do_each_from_its_own_seed(name, reach):
    many = Tensor(TensorConfig(id=name, num_envs=400))
    obs = many.reset(range(400))["obs"]
    np.testing.assert_allclose(Tensor(TensorConfig(id=name)).reset([7])["obs"][0], obs[7], rtol=1e-6)
    starts = torch.stack([many.running.state[part] for part in STATES[name]], 1).numpy() / reach
    np.testing.assert_allclose(np.quantile(starts, [0, 0.5, 1], 0).T, [[-1, 0, 1]] * len(reach), atol=0.15)


@pytest.fixture
def importable(own_plugins, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.syspath_prepend(tmp_path)


def test_a_users_world_gives_true_last_observations_and_its_numbers(importable):
    write("own_worlds.py", CLOCK)
    with built(*small("ppo", "env=tensor", "env.id=own_worlds:Clock", "agent.rollout_steps=7")) as trainer:
        chunk = trainer.collector.collect(lambda: False)
        assert chunk["obs"].ravel().tolist() == [0, 1, 2, 0, 1, 2, 0]
        assert chunk["next_obs"].ravel().tolist() == chunk["reward"].ravel().tolist() == [1, 2, 3, 1, 2, 3, 1]
        assert np.flatnonzero(chunk["truncated"]).tolist() == [2, 5]
        assert trainer.collector.episodes.drain_metrics() == {
            "train/time": 3,
            "train/return": 6,
            "train/length": 3,
        }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}, time[:, 0], time", "}, time, time", r"'reward': \[7, 1\]"),
        ('{"obs": state["time"]}', '{"obs": state["time"][:, 0]}', r"observe gives .* where .*\[7, 1\]"),
        ('time = state["time"] + 1', 'time = state["time"].add_(1)', "in place"),
        ("time[:, 0] > 9", "time[:, 0]", "of type bool"),
        ("Clock(World)", "Clock", "not a subclass"),
    ],
)
def test_a_mistake_in_a_world_is_named(old, new, message, importable):
    write("own_worlds.py", CLOCK.replace(old, new))
    with pytest.raises(InputError, match=message):
        train("ppo", "env=tensor", "env.id=own_worlds:Clock")


RECURRENT = "env=tensor_cartpole", "env.num_envs=3", "network=gru", "memory.sequence=2"


@pytest.mark.parametrize("turns", [150, 20])  # With 20 it stops within a call of 150, as 0.2.0 could.
def test_a_run_that_stops_within_a_rollout_goes_on_exactly(turns, monkeypatch):
    settings = small("ppo", *RECURRENT, "agent.rollout_steps=300")
    with built(*settings) as whole, built(*settings) as second:
        wanted = whole.collector.collect(lambda: False)
        monkeypatch.setattr(rolling, "_MOST_TURNS", turns)
        with built(*settings) as first:
            assert first.collector.collect(lambda: first.collector.filled > 0) is None
            assert first.collector.filled == turns
            second.collector.load_state_dict(capture(first.collector))
        np.testing.assert_equal(second.collector.collect(lambda: False), wanted)
        np.testing.assert_equal(capture(second.collector.episodes), capture(whole.collector.episodes))
    ended, state = wanted["terminated"][:-1], wanted["state.h0"][1:]
    assert ended.any() and not state[ended].any()
    np.testing.assert_array_equal(state[~ended], wanted["next_state.h0"][:-1][~ended])


@pytest.mark.slow
def test_a_compiled_rollout_equals_the_eager_one():
    with built(*small("ppo", *RECURRENT)) as eager, built(*small("ppo", *RECURRENT)) as compiled:
        assert accelerate([compiled.collector.step], True, print)
        for _ in range(3):
            found, wanted = (each.collector.collect(lambda: False) for each in (compiled, eager))
            for name, values in wanted.items():
                np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_a_policy_from_the_tensor_env_balances_gymnasiums():
    settings = "experiment=ppo_cartpole", "env=tensor_cartpole", "steps=40000", "tracking.enabled=false"
    folder = launch.train(compose([*settings, "eval.final_episodes=10"]))
    env = gym.make("CartPole-v1")
    obs, _ = env.reset(seed=0)
    runtime = onnxruntime.InferenceSession(folder.policy_file)
    for _ in range(475):
        obs, _, fallen, *_ = env.step(runtime.run(None, {"obs": obs[None]})[0][0])
        assert not fallen
