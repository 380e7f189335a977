"""What the engine does with actors. They are forked here, and on Ray in `test_ray_source.py`."""

import gc
import os
import weakref
from pathlib import Path

import numpy as np
import pytest
from helpers import PROBES, rounds, small, train
from in_process import cli, own_plugins  # noqa: F401

from rlx.app import launch
from rlx.core import InputError, RunError
from rlx.engine import roster
from rlx.engine.checkpoints import Checkpoints
from rlx.io.own_code import use_working_directory
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import SourceContract, built, same_weights, untimed_metrics

STREAM = "env.id=actor_envs:Stream-v0", "eval.max_steps=3"
SYNC, ASYNC = "source.asynchronous=false", "source.asynchronous=true"


@pytest.fixture(autouse=True)
def _forked_source(own_plugins):  # noqa: F811
    cli("new", "source", "forked")
    use_working_directory()


def stream(**kwargs):
    given = kwargs | {"learner": os.getpid()}
    return ["source=forked", *STREAM, *(f"env.kwargs.{key}={value}" for key, value in given.items())]


def breaks(memory):
    """Where a stored transition does not lead to the next in its column, and where that is marked."""
    rows = {
        name: values[: memory.added].reshape(-1, memory.envs, *values.shape[1:])
        for name, values in memory.rows.items()
    }
    return (rows["next_obs"][:-1] != rows["obs"][1:]).any(-1), rows["truncated"][:-1]


@pytest.mark.slow
class TestForked(SourceContract):
    overrides = ("agent=ppo", "source=forked")
    compiled = False
    test_it_learns_and_its_onnx_scores_the_same = test_compiled_agrees_with_eager = None


@pytest.mark.parametrize(
    "settings",
    [
        ("ppo", "network=lstm", "network.recurrent_width=4", "agent.schedules.lr.to=0"),
        ("dqn", "agent.exploration=parameter", "agent.normalize_obs=true", "memory=prioritized"),
        ("dqn", "agent=apex", "env.num_envs=3", "env.id=odd_envs:SharedRandom-v0"),
        ("sac", "env.id=Pendulum-v1", "agent.exploration=ou", "agent.warmup=32"),
    ],
)
def test_one_synchronous_actor_learns_as_the_local_run_does(settings):
    weights = []
    for source in ((), ("source=forked", "source.actors=1", SYNC)):
        with built(*small(*settings, "steps=300", *source)) as trainer:
            rounds(trainer, 5)
            weights.append({name: v.numpy().tobytes() for name, v in trainer.agent.state_dict().items()})
    assert weights[0] == weights[1]


def test_each_actor_has_its_own_seeds_noise_and_epsilons():
    settings = "agent=apex", "agent.warmup=0", "agent.lr=0", "agent.epsilon=0.8", "agent.epsilon_spread=3"
    sizes = "env.num_envs=2", "agent.rollout_steps=700", "steps=1e4", "agent.dueling=false"
    with built(*small("dqn", *stream(noisy=True), SYNC, *settings, *sizes)) as trainer:
        trainer.agent.q[1].weight.data.zero_()
        trainer.agent.q[1].bias.data[0] = 9  # So action 1 is the random half of an exploring step.
        chunk = trainer.collector.collect(lambda: False)
    np.testing.assert_allclose(chunk["action"].mean((0, 2)), 0.8 ** np.arange(1, 5) / 2, atol=0.04)
    assert len(set(chunk["obs"][0, :, 0])) == 4
    assert len(set((chunk["reward"][0] % 1).round(5))) == 4


@pytest.mark.parametrize("depth", [1, 3])
def test_actors_wait_for_a_slow_learner(depth):
    with built(
        *small("dqn", *stream(), f"source.queue={depth}", "agent.rollout_steps=8", "steps=1e3")
    ) as trainer:
        fleet = trainer.collector
        for _ in range(6):
            rounds(trainer, 1)
            while any(map(fleet._roster.unanswered, range(2))):
                fleet._receive(True, lambda: False)
        fleet.drain_metrics()
        rounds(trainer, 1)
        row = fleet.drain_metrics()
        assert (row["source/queue_depth"], row["source/policy_lag"]) == (2 * depth, 2 * depth)
        assert trainer.at.step == 7 * 16


def test_a_forked_actor_leaves_the_learners_garbage_alone(request):
    request.addfinalizer(gc.enable)
    with built(*small("dqn", *stream())) as trainer:
        gc.disable()
        garbage = type("Cycle", (), {})  # A class refers to itself.
        weakref.finalize(garbage, lambda folder: (folder / f"freed by {os.getpid()}").touch(), Path.cwd())
        del garbage
        rounds(trainer, 1)
        trainer.collector.actors.source.submit(0, gc.collect).result()
    gc.collect()
    assert [path.name for path in Path().glob("freed*")] == [f"freed by {os.getpid()}"]


def test_a_stuck_actor_holds_up_no_asynchronous_run_and_no_window_spans_a_gap():
    with built(*small("dqn", *stream(fault="hangs"), "source.actors=3", "env.num_envs=2", "steps=1e4")) as t:
        rounds(t, 10)
        broken, marked = breaks(t.learner.memory)
    assert broken.any()
    assert not (broken & ~marked).any()


@pytest.mark.parametrize(
    ("fault", "mode"), [("dies", SYNC), ("hangs", SYNC), ("dies", ASYNC), ("raises", ASYNC)]
)
def test_a_failed_actor_is_replaced(fault, mode):
    timeout = f"source.timeout={1.5 if fault == 'hangs' else 600}"
    with built(*small("dqn", *stream(fault=fault, wait=0.001), mode, timeout, "steps=1e5")) as t:
        while not t.collector.lives:
            rounds(t, 1)
        rounds(t, 3)
        while t.collector._fresh:
            rounds(t, 1)
        rounds(t, 3)
        broken, marked = breaks(t.learner.memory)
        assert t.collector.drain_metrics()["source/replaced_actors"] == 1
        assert len(set(t.learner.memory.rows["obs"][: t.learner.memory.added, 0])) == 3
    assert not (broken & ~marked).any()
    assert mode != SYNC or broken.sum() == marked.sum() == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", r"3 times in a row: At step 20 .* ZeroDivisionError: the tank is empty \(.*actor_envs.py"),
        ("dies", "3 times in a row: Its process was lost"),
        ("poison", "failed: At step 20 the env actor_envs:Stream-v0 gave nan in 'reward'"),
    ],
)
def test_an_env_that_always_fails_stops_the_run_with_its_own_error(fault, message):
    with pytest.raises(RunError, match=message):
        train("ppo", *stream(fault=fault, once=False), "source.restarts=2", "steps=640", "run_dir=run")
    assert RunFolder.find("run").summary()["status"] == "failed"
    assert Checkpoints(RunFolder.find("run").checkpoints).all()


def test_the_time_that_an_actor_hangs_is_no_healthy_life(monkeypatch):
    monkeypatch.setattr(roster, "_HEALTHY_SECONDS", 2)  # As long as the timeout, as by default.
    settings = *stream(fault="hangs", at=1, once=False), "source.actors=1", "source.restarts=1"
    with built(*small("ppo", *settings, "source.timeout=2")) as trainer:
        fleet = trainer.collector
        with pytest.raises(RunError, match="2 times in a row: It did not answer"):
            fleet.collect(lambda: fleet.lives > 3)


def test_a_stop_partway_through_a_round_resumes_bit_for_bit():
    settings = "ppo", *stream(fault="SIGINT"), "steps=128"
    with pytest.raises(KeyboardInterrupt):
        train(*settings, "run_dir=cut")
    state = Checkpoints(RunFolder.find("cut").checkpoints).find("last").state()["collector"]
    assert len(state["queue"]) == 1
    assert sorted(len(actor["collector"]["chunk"]["reward"]) for actor in state["actors"]) == [0, 4]
    resumed, whole = launch.resume("cut", []), train(*settings)
    assert same_weights(resumed, whole)
    assert untimed_metrics(resumed) == untimed_metrics(whole)


def test_an_asynchronous_run_resumes_and_says_that_it_is_not_exact():
    run = train("dqn", *stream(), "run_dir=run")
    assert "does not resume bit for bit" in cli("resume", "run", "steps=128")
    state = Checkpoints(run.checkpoints).find("last").state()["learner"]["memory"]
    assert state["added"] == run.summary()["steps"] == 128
    before, after = state["rows"]["obs"][:64, 0], state["rows"]["obs"][64:, 0]
    assert not set(before) & set(after)
    assert state["rows"]["truncated"][62:64].all()
    logged = {key for row, _ in run.read_metrics() for key in row}
    assert logged >= {"source/policy_lag", "source/queue_depth", "time/learner_idle", "time/actor_idle"}


def test_recurrent_state_travels_with_each_chunk():
    """With a policy that stands still, the learner's sequences give the chances that the actors had."""
    settings = "agent=impala", "network=lstm", "network.recurrent_width=8", "agent.normalize_obs=false"
    with built(*small("ppo", *settings, "source=forked", "env.num_envs=2", "agent.lr=0", "steps=1e4")) as t:
        t.agent.actor[1].weight.data *= 300
        rounds(t, 4)
        assert t.collector.chunk["state.h0"][0].any()
        assert t.learner.drain_metrics()["loss/mean_abs_log_ratio"] < 1e-6


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("source=ray source.asynchronous=true", "learns only from its latest policy"),
        ("source=ray agent=sb3_ppo", "does its own collecting"),
        (f"source=ray agent=bc env.id={PROBES}:Match-v0", "needs no actors"),
        ("source=ray source.actors=0", "source.actors=0 should be"),
        ("source=ray source.gpus=1.5", "a whole number, or a share"),
        ("source.actors=4", "Add source=ray"),
    ],
)
def test_what_cannot_work_is_refused(given, message):
    with pytest.raises(InputError, match=message), built(*given.split()):
        pass


def test_describing_starts_no_actor():
    assert "rlx.plugins.sources.ray_actors.Ray" in cli("describe", "source=ray", "source.address=localhost:1")
