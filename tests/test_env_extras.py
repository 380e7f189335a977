"""Atari, ViZDoom, MuJoCo and Box2D, on the real simulators."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import onnx_actions, train
from rlx.plugins.envs.atari import Atari, AtariConfig
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig

from rlx.app import launch
from rlx.app.compose import compose
from rlx.app.plan import check
from rlx.core import InputError
from rlx.testing.contract import same_weights


def chosen(*overrides):
    return check(compose(overrides).config).env


def play(env, steps, seed=0):
    env.actions.space.seed(seed)
    draws = ([env.actions.space.sample() for _ in range(env.num_envs)] for _ in range(steps))
    return [env.step(env.actions.stack(actions)) for actions in draws]


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (["env=mujoco", "env.max_episode_steps=30"], 40),
        (["env=box2d"], 130),
        (["env=vizdoom", "env.kwargs.episode_timeout=100"], 30),
        (["env=atari", "env.id=ALE/Breakout-v5"], 200),
        (["env.id=ALE/Pong-v5", "env.max_episode_steps=30", "env.num_envs=1"], 40),
    ],
)
def test_episodes_in_progress_are_restored(overrides, steps):
    choice = chosen("env.num_envs=2", *overrides)
    with choice.build() as first, choice.build() as second:
        first.reset([1, 2][: first.num_envs])
        before = play(first, steps)
        assert any(step.ended for step in before)
        obs, restarted = second.restore(first.state_dict())
        assert restarted == []
        np.testing.assert_equal(obs, before[-1].obs)
        np.testing.assert_equal(play(second, steps, 1), play(first, steps, 1))
        np.testing.assert_equal(second.state_dict(), first.state_dict())
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("override", "module", "extra"),
    [
        ("env=atari", "ale_py", "atari"),
        ("env.id=ALE/Pong-v5", "ale_py", "atari"),
        ("env=vizdoom", "vizdoom", "vizdoom"),
        ("env=mujoco", "mujoco", "mujoco"),
        ("env.id=LunarLander-v3", "Box2D", "box2d"),
        ("env.preprocess={obs: [{frame_stack: 1}, {resize: [2, 2]}]}", "cv2", "images"),
    ],
)
def test_a_missing_extra_is_named(override, module, extra, monkeypatch):
    choice = chosen(override)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        choice.build()


def test_atari_plays_whole_games_for_their_own_score():
    with Atari(AtariConfig(id="ALE/SpaceInvaders-v5")) as env:
        obs = env.reset([3])
        rewards = []
        while not (step := env.step({"action": np.array([1])})).ended:
            np.testing.assert_array_equal(step.obs["obs"][:, :3], obs["obs"][:, 1:])
            obs = step.obs
            rewards.append(step.reward[0])
    assert env.stacked == {"obs": 4}
    assert {5, 10} <= set(rewards)
    assert (step.terminated[0], step.truncated[0], step.ended) == (True, False, {0: {"lives": 0}})
    np.testing.assert_array_equal(step.next_obs["obs"][:, :3], obs["obs"][:, 1:])
    assert (step.obs["obs"][:, -1] != step.next_obs["obs"][:, -1]).any()


def test_an_atari_game_depends_on_its_seed_alone():
    config = AtariConfig(id="ALE/Pong-v5", max_episode_steps=20)

    def last_step(env, seeds):
        env.reset(seeds)
        return [env.step({"action": np.full(len(seeds), 2 + t % 2)}) for t in range(env.time_limit)][-1]

    with Atari(config) as one, Atari(dataclasses.replace(config, num_envs=2, workers=2)) as two:
        alone, together = last_step(one, [5]), last_step(two, [6, 5])
        assert (together.truncated.tolist(), together.terminated.any()) == ([True, True], False)
        np.testing.assert_array_equal(together.next_obs["obs"][1], alone.next_obs["obs"][0])
        assert (together.next_obs["obs"][0] != alone.next_obs["obs"][0]).any()
        state = two.state_dict()
        state["obs"][1] += 1
        assert two.restore(state)[1] == [1]


def test_an_atari_picture_shows_the_game_that_is_played():
    config = AtariConfig(id="ALE/Pong-v5", size=(210, 160), grayscale=False, frame_stack=2)
    with Atari(Atari.filmed(config)) as env:
        env.reset([4])
        frames = play(env, 40)[-1].obs["obs"]
        picture, rate = env.picture()
    assert (frames.shape, rate) == ((1, 6, 210, 160), 15)
    np.testing.assert_array_equal(picture, frames[0, 3:].transpose(1, 2, 0))
    assert picture[100, 80].tolist() == [144, 72, 17]  # Pong's brown court.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "more"),
    [
        ("ppo", ["agent.schedules.lr=null", "agent.schedules.clip=null"]),
        ("dqn", ["agent.schedules.epsilon=null", "memory.capacity=200"]),
    ],
)
def test_pong_trains_resumes_and_exports(agent, more):
    settings = ["env=atari", *more, "env.num_envs=2", "env.max_episode_steps=20", "eval.every=null"]
    settings += ["network.convs=[[4,8,4]]", "network.image_width=8", "eval.episodes=1"]
    whole = train(agent, *settings, "steps=128")
    resumed = launch.resume(str(train(agent, *settings).path), ["steps=128"])
    assert same_weights(resumed, whole)
    assert resumed.summary()["resumes"][0]["restarted_envs"] == []
    with Atari(AtariConfig(id="ALE/Pong-v5")) as env:
        assert onnx_actions(resumed.policy_file, **env.reset([0]))["action"].tolist()[0] in range(6)


def test_a_wrong_game():
    with pytest.raises(InputError, match="Did you mean 'ALE/Breakout-v5'"):
        Atari(AtariConfig(id="Breakout"))


def test_dooms_time_limit_is_no_ending():
    config = chosen("env=vizdoom", "env.kwargs.episode_timeout=20").config
    with Gymnasium(Gymnasium.filmed(config)) as env:
        env.reset([0])
        picture, rate = env.picture()
        while not (step := env.step({"action": np.array([0])})).ended:
            pass
    assert (picture.shape, rate) == ((120, 160, 3), 35 / 4)
    assert (step.terminated[0], step.truncated[0]) == (False, True)
    assert step.next_obs["obs.screen"].shape == (1, 60, 80, 1)
    assert step.next_obs["obs.screen"].any()


DOOM_RUN = """
import signal, sys
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig
signal.signal(signal.SIGINT, lambda *_: None)
env = Gymnasium(GymnasiumConfig(id="VizdoomBasic-v1", action_mask=None))
for _ in sys.stdin:
    env.reset([0])
    print("playing", flush=True)
"""


def test_doom_survives_ctrl_c_and_leaves_nothing_after_a_kill():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DOOM_RUN], start_new_session=True, **pipes) as run:
        for _ in range(2):
            print(file=run.stdin, flush=True)
            assert run.stdout.readline() == "playing\n"
            os.killpg(run.pid, signal.SIGINT)
            time.sleep(0.1)
        children = psutil.Process(run.pid).children()
        (engine,) = (child for child in children if child.name() == "vizdoom")
        instance = engine.cmdline()[engine.cmdline().index("+viz_instance_id") + 1]
        files = [Path(engine.cwd()), *Path("/dev/shm").glob(f"*{instance}")]
        assert len(files) == 4
        run.kill()
        assert run.stdout.read() == ""  # It ends when all who inherited it have.
    assert not any(path.exists() for path in files)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_mujoco_is_filmed_without_a_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with Gymnasium(Gymnasium.filmed(GymnasiumConfig(id="HalfCheetah-v5"))) as env:
        env.reset([0])
        picture, rate = env.picture()
    assert (picture.shape, rate) == ((480, 480, 3), 20)
    assert picture.std() > 10
