"""Wrappers, preprocessing, masks, goals and pictures."""

import importlib.util
import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from helpers import onnx_actions, train
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig

from rlx.core import InputError
from rlx.nn.inputs import image_layouts

STACK = {"FrameStackObservation": {"stack_size": 3}}


def make(name, **settings):
    return Gymnasium(
        GymnasiumConfig(id=name if name[-1].isdigit() else f"wrapped_envs:{name}-v0", **settings)
    )


def ramp(steps, **settings):
    return make("Ramp", preprocess={"obs.note": ["drop"]} | steps, **settings)


def step(env):
    return env.step({leaf.name: np.stack([leaf.high] * env.num_envs) for leaf in env.actions})


def after(env, count):
    """The first copy's observation after some steps, which lies within its space."""
    obs = env.reset([0] * env.num_envs)
    for _ in range(count):
        obs = step(env).obs
    for leaf in env.observations:
        assert ((leaf.low <= obs[leaf.name]) & (obs[leaf.name] <= leaf.high)).all()
    return {name: values[0] for name, values in obs.items()}


@pytest.mark.parametrize(
    ("steps", "first", "third"),
    [
        ([{"select": [2, 0]}], [0, 0], [-3, 3]),
        ([{"clip": [-1, 4]}], [0, 0, 0], [3, 4, -1]),
        ([{"scale": -0.5}], [0, 0, 0], [-1.5, -4.5, 1.5]),
        (["difference"], [0, 0, 0], [1, 5, -1]),
        ([{"select": [1]}, {"frame_stack": 3}], [[0], [0], [0]], [[1], [4], [9]]),
        ([{"frame_stack": 2}], [[0, 0, 0]] * 2, [[2, 4, -2], [3, 9, -3]]),
    ],
)
def test_vector_steps(steps, first, third):
    env = ramp({"obs.level": steps})
    np.testing.assert_array_equal(after(env, 3)["obs.level"], third)
    np.testing.assert_array_equal(after(env, 7)["obs.level"], first)  # The next episode remembers nothing.


def test_image_steps():
    steps = [{"crop": [1, 2, 5, 10]}, "grayscale", {"resize": [5, 5]}, {"frame_stack": 2}]
    env = ramp({"obs": {"camera": steps}})
    frames = after(env, 6)["obs.camera"]
    assert (frames.shape, frames.dtype, env.stacked) == ((2, 5, 5), np.uint8, {"obs.camera": 2})
    # Pairs of columns from the third on are averaged, and grey is 0.299 R + 0.587 G + 0.114 B.
    row = np.array([25, 45, 65, 85, 105]) + 0.299 * (100 - 6) + 0.114 * 50
    np.testing.assert_allclose(frames[1], [row] * 5, atol=0.6)
    assert image_layouts(env.observations, "auto") == {"obs.camera": "chw"}


def test_colour_frames_join_along_their_channels():
    env = ramp({"obs.camera": [{"frame_stack": 2}, {"resize": [8, 6]}, {"crop": [0, 0, 6, 5]}]})
    frames = after(env, 4)["obs.camera"].astype(int)
    assert (frames.shape, env.stacked) == ((6, 6, 5), {"obs.camera": 2})
    assert (frames[:, 0, 0] - frames[1, 0, 0]).tolist() == [97, 0, 50, 96, 0, 50]


def test_a_difference_of_bytes_does_not_wrap():
    assert after(ramp({"obs.camera": ["difference"]}), 2)["obs.camera"][0, 0].tolist() == [-1, 0, 0]


def test_a_containers_steps_reach_its_parts():
    env = ramp({"obs": ["drop"], "obs.pair.1": [{"frame_stack": 3}]})
    np.testing.assert_equal(after(env, 1), {"obs.pair.0": [0, 0, 1]})
    assert env.stacked == {"obs.pair.0": 3}
    assert env.observations.leaves[0].choices == [20] * 3


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"camera": ["grayscale"]}, "Did you mean 'obs.camera'"),
        ({"obs.camera": ["greyscale"]}, "Did you mean 'grayscale'"),
        ({"obs.level": ["grayscale"]}, r"grayscale to 'obs.level', of shape \(3,\): it takes an image"),
        ({"obs.camera": ["grayscale"] * 2}, r"shape \(8, 12, 1\): .*three colour"),
        ({"obs.camera": [{"crop": [4, 0, 5, 5]}]}, "within 8 by 12"),
        ({"obs.camera": ["resize"]}, r"write it as \{resize: \[height, width\]\}"),
        ({"obs.level": [{"select": [3]}]}, "from 0 to 2"),
        ({"obs.level": [{"frame_stack": 0}]}, "from 1 to"),
        ({"obs.level": [{"scale": 2, "clip": [0, 1]}]}, "is neither"),
        ({"obs.pair": [{"scale": 2}]}, "'obs.pair.0'.* takes a Box"),
        ({"obs": ["drop"]}, "drops the whole observation"),
    ],
)
def test_a_wrong_step(steps, message):
    with pytest.raises(InputError, match=message):
        ramp(steps)


def test_a_repeated_action_sums_its_rewards_and_stops_at_the_end():
    env = ramp({}, action_repeat=3)
    env.reset([0])
    steps = [step(env) for _ in range(env.time_limit)]
    assert [(each.reward[0], each.truncated[0]) for each in steps] == [(6, False), (15, False), (7, True)]


@pytest.mark.parametrize(
    ("settings", "stacked"),
    [
        ({"wrappers": [STACK, {"TimeLimit": {"max_episode_steps": 9}}]}, {"obs": 3}),
        ({"wrappers": [STACK], "preprocess": {"obs": [{"scale": 2}]}}, {"obs": 3}),
        ({"wrappers": [STACK, "FlattenObservation"]}, {}),
        ({"wrappers": [STACK], "action_repeat": 2}, {}),
    ],
)
def test_a_users_stack_counts_only_if_it_moves_by_one_frame(settings, stacked):
    assert make("CartPole-v1", **settings).stacked == stacked


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"os.mkdir": {"mode": 1}}, "not a subclass of gymnasium.Wrapper"),
        ("pathlib.Path", "not a subclass of gymnasium.Wrapper"),
        ("venv.__main__.main", "not a subclass of gymnasium.Wrapper"),
        ("TimeLimt", "Did you mean 'TimeLimit'"),
        ("nowhere.Noisy", "No module named 'nowhere'"),
        ("TimeLimit", "TimeLimit cannot wrap CartPole-v1.*max_episode_steps"),
        ({"TimeLimit": 5}, "name the arguments"),
        ("NormalizeReward", "set agent.normalize_reward=true"),
    ],
)
def test_a_wrapper_that_cannot_be_used(entry, message):
    with pytest.raises(InputError, match=message):
        make("CartPole-v1", wrappers=[entry])


def test_subprocesses_wrap_alike_and_restore_exactly():
    settings = {
        "num_envs": 2,
        "wrappers": [
            {"wrapped_envs.Shifted": {"by": 5}},
            {"StickyAction": {"repeat_action_probability": 0.5}},
        ],
        "action_repeat": 2,
        "preprocess": {"obs": ["difference", {"frame_stack": 3}]},
    }
    with make("CartPole-v1", **settings) as first, make("CartPole-v1", workers=1, **settings) as second:
        after(first, 12)
        assert second.restore(first.state_dict())[1] == []
        assert second.stacked == {"obs": 3}
        for _ in range(12):
            np.testing.assert_equal(step(second), step(first))


def test_a_run_records_its_wrappers_and_exports_the_preprocessed_policy():
    run = train(
        "ppo",
        *("env.id=CartPole-v1", "env.wrappers=[{wrapped_envs.Shifted: {by: 5}}]"),
        "env.preprocess={obs: [{select: [0, 2]}]}",
    )
    assert "wrapped_envs.py" in run.summary()["code"]
    assert onnx_actions(run.policy_file, obs=np.float32([[5, 5]]))["action"].shape == (1,)
    metadata = {entry.key: entry.value for entry in onnx.load(run.policy_file).metadata_props}
    assert json.dumps({"obs": [{"select": [0, 2]}]}) in "".join(metadata.values())
    raw = gym.make("CartPole-v1").reset(seed=0)[0]
    env = make("CartPole-v1", **{key: run.config()["env"][key] for key in ("wrappers", "preprocess")})
    np.testing.assert_array_equal(after(env, 0)["obs"], raw[[0, 2]] + 5)


def move(env, choice):
    actions = env.actions.zeros(1)
    return env.step(actions | {"action.move": np.array([choice])})


@pytest.mark.parametrize(
    ("where", "key"),
    [("obs", "auto"), ("obs", "legal"), ("info", "legal"), ("nested", "auto"), ("method", "auto")],
)
def test_a_mask_becomes_one_leaf(where, key):
    kwargs = {"where": where} | ({} if key == "auto" else {"key": key})
    env = make("Rules", kwargs=kwargs, action_mask=key, preprocess={"obs": [{"frame_stack": 2}]})
    assert [leaf.name for leaf in env.observations] == ["obs.x", "action_mask"]
    assert env.observations.describe()["action_mask"]["kind"] == "multi_binary"
    assert env.reset([0])["action_mask"].tolist() == [[0, 1, 1, 1, 1, 1, 0]]
    mask = move(env, 0).obs["action_mask"]
    assert (mask.tolist(), mask.dtype) == ([[1, 0, 1, 1, 1, 1, 0]], np.int8)
    assert [move(env, (t + 1) % 3 - 1).truncated[0] for t in range(1, 7)] == [False] * 5 + [True]


def test_taxi_has_its_mask_unless_that_is_turned_off():
    name = next(name for name in gym.registry if name.startswith("Taxi"))
    state, info = gym.make(name).reset(seed=0)
    np.testing.assert_equal(after(make(name), 0), {"obs": state, "action_mask": info["action_mask"]})
    assert after(make(name, action_mask=None), 0) == {"obs": state}


def test_a_repeat_ends_when_the_mask_forbids_the_action():
    env = make("Rules", action_repeat=5)
    env.reset([0])
    assert move(env, 1).obs["obs.x"].tolist() == [[2]]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Rules", {"kwargs": {"width": 3}}, "has 3 entries, but .* has 7 choices"),
        ("Rules", {"action_mask": "legal"}, "is a key of neither"),
        ("Rules", {"preprocess": {"action_mask": ["drop"]}}, "not in the observation"),
        ("Pendulum-v1", {"action_mask": "legal"}, "needs Discrete or MultiDiscrete"),
    ],
)
def test_a_wrong_mask(name, settings, message):
    with pytest.raises(InputError, match=message):
        make(name, **settings)


def goals(count):
    achieved = np.float32([[1, 2], [0, 0], [3, -1], [2, 2], [5, 0]])
    desired = np.float32([[0, 0], [0, 0], [1, 1], [2, 3], [0, 0]])
    return {"obs.achieved_goal": achieved[:count], "obs.desired_goal": desired[:count]}


@pytest.mark.parametrize("style", ["batched", "summed", "indexed", "raising", "mixed"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_goals_are_judged_rightly_however_the_reward_is_written(style, count):
    reward, ends = make("Goal", kwargs={"style": style}).judge(goals(count))
    assert (reward.tolist(), ends) == ([-3, 0, -4, -1, -5][:count], None)


def test_goals_are_judged_in_batches_and_in_subprocesses():
    env = make("Goal")
    env.judge({name: values.repeat(100, 0) for name, values in goals(5).items()})
    assert env.copies.envs[0].unwrapped.calls <= 5
    with make("EndingGoal", workers=2, num_envs=2) as env:
        np.testing.assert_equal(env.judge(goals(3)), ([-3, 0, -4], [False, True, False]))


def test_there_is_no_judge_where_it_would_be_wrong():
    assert make("CartPole-v1").judge is None
    assert make("Goal", action_repeat=2).judge is None
    assert make("Goal", wrappers=[{"ClipReward": {"min_reward": -1}}]).judge is None
    assert make("Goal", preprocess={"obs.desired_goal": [{"scale": 2}]}).judge is None
    assert make("Goal", preprocess={"obs.observation": [{"scale": 2}]}).judge


def test_pictures_follow_the_episode(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with Gymnasium(Gymnasium.filmed(GymnasiumConfig(id="CartPole-v1", action_repeat=2))) as env:
        env.reset([0])
        first, rate = env.picture()
        after(env, 3)
        assert (first.shape, first.dtype, rate) == ((400, 600, 3), np.uint8, 25)
        assert (env.picture()[0] != first).any()
    assert not list(Path().iterdir())


def test_an_env_that_cannot_be_filmed(monkeypatch):
    with pytest.raises(InputError, match="Rules-v0 cannot be filmed"), pytest.warns(UserWarning):
        Gymnasium.filmed(GymnasiumConfig(id="wrapped_envs:Rules-v0"))
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert importlib.util.find_spec("pygame") is None
    with pytest.raises(InputError, match=r'pip install "\.\[video\]"'):
        Gymnasium.filmed(GymnasiumConfig(id="CartPole-v1"))
