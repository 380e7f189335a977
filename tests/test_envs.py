import multiprocessing
import re
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from helpers import PROBES, forked, processes_here, rounds, small, train
from rlx.plugins.envs import copies
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig

from rlx.core import InputError, RunError
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.evaluation import Scores, evaluate
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import built, same_weights

COUNTING = f"env.id={PROBES}:Counting-v0"


@pytest.mark.parametrize("workers", [0, 2])
def test_no_stored_transition_spans_a_reset(workers):
    with built(*small("dqn", COUNTING, "env.num_envs=3", f"env.workers={workers}", "steps=999")) as trainer:
        rounds(trainer, 4)
        rows = trainer.learner.memory.state_dict()["rows"]
        np.testing.assert_array_equal(rows["next_obs"], rows["obs"] + [1, 0])
        np.testing.assert_array_equal(rows["terminated"] | rows["truncated"], np.equal(*rows["next_obs"].T))
        assert rows["terminated"].any()
        assert rows["truncated"].any()
        for batch in trainer.learner.memory.batches(20):
            np.testing.assert_array_equal(batch["next_obs"], batch["obs"] + batch["steps"][:, None] * [1, 0])


def test_subprocesses_find_the_users_env_and_change_no_result():
    settings = "env.id=odd_envs:Spaces-v0", "env.kwargs={obs:nested,action:nested}", "env.num_envs=3"
    assert same_weights(train("ppo", *settings), train("ppo", *settings, "env.workers=2"))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("num_envs", [1, 4, 7])
def test_evaluation_plays_each_seeds_whole_episode(num_envs):
    env = gym.make(f"{PROBES}:Counting-v0")
    lengths = [env.reset(seed=seed)[0][1] for seed in range(10)]
    with built(*small("ppo", COUNTING, f"eval.num_envs={num_envs}", "eval.episodes=10")) as trainer:
        scores = evaluate(trainer.agent.policy, trainer.eval_env, range(10), None)
    assert [episode["length"] for episode in scores.episodes] == lengths
    assert scores.returns == [length * (length + 1) / 2 for length in lengths]


def test_evaluation_ends_in_an_env_that_does_not():
    run = train("ppo", "env.id=odd_envs:Endless-v0", "eval.max_steps=30")
    assert run.summary()["eval_means"]["length"] == 30
    assert "cut short" in run.log_file.read_text()
    rows = [row for row, _ in run.read_metrics()]
    assert len(rows) == 4
    assert not any("train/return" in row for row in rows)
    assert "NaN" not in run.metrics_file.read_text()


def test_a_value_past_a_boxs_bounds_is_named_once():
    log = train("ppo", "env.id=odd_envs:Faulty-v0", "env.kwargs.fault=high").log_file.read_text()
    assert log.count("At step 40 the env odd_envs:Faulty-v0 gave 3.0 in 'obs.level' of copy 0, outside") == 1


def test_an_unknown_category_is_named_before_an_embedding_fails_on_it():
    settings = "env.id=odd_envs:Faulty-v0", "env.kwargs.fault=mode", "network.embed_above=1"
    with pytest.raises(RunError, match=r"step 40 .*gave 2 in 'obs\.mode'"):
        train("dqn", *settings)


def test_evaluating_more_often_does_not_change_training():
    settings = "env.id=odd_envs:SharedRandom-v0", "env.num_envs=2", "steps=96"
    assert same_weights(train("ppo", *settings, "eval.every=1"), train("ppo", *settings, "eval.every=null"))


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("obs", 0, "step 40 .*Faulty-v0 gave nan in 'obs.level'"),
        ("reward", 0, "step 40 .*Faulty-v0 gave nan in 'reward'"),
        ("mode", 0, "step 40 .*gave 2 in 'obs.mode' of copy 0, outside its space"),
        ("fraction", 0, "step 40 .*'obs.mode' holds 0.7, but its space says int64"),
        ("shape", 0, r"step 40 .*'obs.level' has shape \(1,\), but its space says \(3,\)"),
        ("raises", 0, r"step 40 .*ZeroDivisionError: the tank is empty \(.*odd_envs.py, line \d+"),
        ("raises", 1, r"step 40 .*ZeroDivisionError: the tank is empty \(.*odd_envs.py, line \d+"),
        ("dies", 1, "step 40 .*died with exit code 7"),
        ("hangs", 1, "step 40 .*no answer in 1 s"),
        ("retries", 0, r"step 40 .*Faulty-v0 .*no answer in 1 s .*odd_envs.py, line \d+"),
        ("exits", 0, r"step 40 .*SystemExit: 0 \(.*odd_envs.py, line \d+"),
    ],
)
def test_a_faulty_env_stops_the_run_and_the_last_checkpoint_stays(fault, workers, message):
    settings = (
        "env.id=odd_envs:Faulty-v0",
        f"env.kwargs.fault={fault}",
        f"env.workers={workers}",
        f"env.timeout={1 if fault in ('hangs', 'retries') else 600}",
    )
    with pytest.raises(RunError, match=message):
        train("ppo", *settings, "run_dir=run")
    run = RunFolder.find("run")
    assert run.summary()["status"] == "failed"
    weights, state = Checkpoints(run.checkpoints).latest_state()
    assert state["position"]["step"] == 32
    assert all(np.isfinite(values).all() for values in weights.values())
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_a_hang_in_native_code_ends_the_process_with_the_env_and_the_step():
    settings = "env.id=odd_envs:Faulty-v0", "env.kwargs.fault=deadlocks", "env.timeout=1", "run_dir=run"
    output = forked("train", *small("ppo", *settings), code=1)
    assert re.search(r"(?s)Faulty-v0 .*no answer in 1 s.*odd_envs.py, line \d+.*after step 39", output)
    assert RunFolder.find("run").summary()["status"] == "failed"


def test_the_watchdog_holds_no_frame_outside_the_env(monkeypatch):
    looks = []
    monkeypatch.setattr(sys, "_current_frames", lambda: looks.append(1) or {})
    with Gymnasium(GymnasiumConfig(id="CartPole-v1", timeout=0.02)):
        time.sleep(0.1)
    assert not looks


WITH_A_SIMULATOR = """
import os, numpy
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig
kwargs = {"fault": "dies", "at": 1, "simulator": True}
with Gymnasium(GymnasiumConfig(id="odd_envs:Faulty-v0", kwargs=kwargs, workers=1)) as env:
    env.reset([0])
    %s
"""


@pytest.mark.parametrize(
    ("ending", "code"), [("env.step({'action': numpy.array([0])})", 1), ("os.kill(os.getpid(), 9)", -9)]
)
def test_what_a_subprocess_started_ends_with_it_and_with_the_run(ending, code):
    with Path("errors").open("w") as errors:
        assert subprocess.call([sys.executable, "-c", WITH_A_SIMULATOR % ending], stderr=errors) == code
    assert code < 0 or "died with exit code 7" in Path("errors").read_text()
    started = [each for each in processes_here() if each not in psutil.Process().children(recursive=True)]
    psutil.wait_procs(started, timeout=10)
    assert not set(started) & set(processes_here())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPoel-v1"}, "Did you mean: `CartPole`"),
        ({"id": "Tank-v0", "workers": 1}, "env.id=my_envs:Tank-v0"),
        ({"id": "nowhere:Tank-v0"}, "No module named 'nowhere'"),
        ({"id": "CartPole-v1", "kwargs": {"colour": 1}}, "unexpected keyword argument 'colour'"),
        ({"id": "odd_envs:Normalised-v0"}, "Remove it and set agent.normalize_obs=true"),
    ],
)
def test_an_env_that_cannot_be_used(settings, message):
    with pytest.raises(InputError, match=message):
        Gymnasium(GymnasiumConfig(**settings))


def play(env, steps):
    actions = {leaf.name: np.stack([leaf.high] * env.num_envs) for leaf in env.actions}
    return [env.step(actions)[:5] for _ in range(steps)]


@pytest.mark.parametrize(
    ("name", "workers"),
    [("CartPole-v1", 2), ("Pendulum-v1", 0), ("Blackjack-v1", 0), ("odd_envs:Saved-v0", 0)],
)
def test_episodes_in_progress_are_restored(name, workers):
    config = GymnasiumConfig(id=name, num_envs=3, workers=workers)
    with Gymnasium(config) as first, Gymnasium(config) as second:
        first.reset([1, 2, 3])
        play(first, 23)
        assert second.restore(first.state_dict())[1] == []
        np.testing.assert_equal(play(second, 30), play(first, 30))


def test_a_box2d_episode_does_not_depend_on_those_before_it():
    config, rng = GymnasiumConfig(id="BipedalWalker-v3", max_episode_steps=150), np.random.default_rng(0)
    with Gymnasium(config) as env:
        env.reset([1])
        for _ in range(6):
            for action in rng.uniform(-1, 1, (130, 1, 4)).astype(np.float32):
                env.step({"action": action})
            with Gymnasium(config) as fresh:
                assert fresh.restore(env.state_dict())[1] == []


def test_a_reset_forgets_what_earlier_episodes_carried():
    with Gymnasium(GymnasiumConfig(id="odd_envs:Saved-v0")) as env:
        first = env.reset([0])
        play(env, 12)
        np.testing.assert_equal(env.reset([0]), first)


def test_a_flag_that_an_episode_leaves_out_counts_as_zero():
    scores = Scores([{"is_success": 1.0, "gap": 3.0}, {}, {}, {"gap": 5.0}])
    assert scores.means() == {"is_success": 0.25, "gap": 4}


def test_an_episode_too_long_to_record_is_restarted(monkeypatch):
    monkeypatch.setattr(copies, "MAX_REPLAYED_STEPS", 10)
    with Gymnasium(GymnasiumConfig(id="Pendulum-v1")) as env:
        env.reset([0])
        play(env, 25)
        state = env.state_dict()
        assert len(state["episodes"][0]["actions"]["action"]) == 10
        assert env.restore(state)[1] == [0]
