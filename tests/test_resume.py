import json
import shutil
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import PROBES, ROOT, forked, onnx_actions, small, train
from in_process import cli

from rlx.app import launch
from rlx.core import InputError
from rlx.engine import loop
from rlx.engine.checkpoints import Checkpoints
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import last_weights, same_weights, untimed_metrics

MATCH = (f"env.id={PROBES}:Match-v0", "env.num_envs=2", "steps=192", "agent.schedules.lr={to:0}")


def resume(run, *overrides, **options):
    return launch.resume(str(run.path), overrides, **options)


@pytest.mark.parametrize(("name", "agent"), [("INT", "ppo"), ("TERM", "dqn")])
def test_a_signal_in_mid_rollout_writes_a_checkpoint_that_resumes_exactly(name, agent):
    output = forked(
        "train", *small(agent, *MATCH, "run_dir=cut"), code=130, env={"RLX_PROBE_SIGNAL": f"{name}:75"}
    )
    assert "rlx resume cut" in output
    cut = RunFolder.find("cut")
    assert (cut.summary()["status"], cut.summary()["steps"]) == ("interrupted", 150)
    shutil.move("cut", "moved, é=1")
    resumed, whole = resume(RunFolder.find("moved, é=1")), train(agent, *MATCH)
    assert same_weights(resumed, whole)
    assert untimed_metrics(resumed) == untimed_metrics(whole)
    assert resumed.summary()["resumes"] == [{"step": 150, "changes": {}, "restarted_envs": []}]


def test_an_interrupted_evaluation_is_done_again(monkeypatch):
    whole, evaluate, calls = train("ppo", *MATCH), loop.evaluate, []

    def interrupted(*arguments):
        calls.append(signal.raise_signal(signal.SIGINT) if len(calls) == 2 else None)
        return evaluate(*arguments)

    monkeypatch.setattr(loop, "evaluate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("ppo", *MATCH, "run_dir=cut")
    resumed = resume(RunFolder.find("cut"))
    assert untimed_metrics(resumed) == untimed_metrics(whole)
    assert resumed.summary()["checkpoint"] == whole.summary()["checkpoint"]


def test_a_run_killed_before_any_checkpoint_starts_again():
    settings = *MATCH, "checkpoint.every=null"
    forked("train", *small("ppo", *settings, "run_dir=cut"), code=-9, env={"RLX_PROBE_SIGNAL": "KILL:75"})
    resumed, whole = resume(RunFolder.find("cut")), train("ppo", *settings)
    assert same_weights(resumed, whole)
    assert untimed_metrics(resumed) == untimed_metrics(whole)


def test_extending_a_finished_run_equals_the_longer_run():
    settings = "env.id=Pendulum-v1", "memory.capacity=80", "agent.normalize_reward=true"
    run = train("sac", *settings)
    with pytest.raises(InputError, match="at step 64"):
        resume(run, "steps=48")
    assert resume(run).summary()["resumes"] == []
    resume(run, "steps=1.6e2")
    assert same_weights(run, train("sac", *settings, "steps=160"))
    assert (run.summary()["status"], run.config()["steps"]) == ("finished", 160)


def test_extending_works_the_schedules_out_again_and_says_so():
    run = resume(train("ppo", "agent.lr=0.008", "agent.schedules.lr={to:0}"), "steps=128")
    assert [row["schedule/lr"] for row, _ in run.read_metrics()] == pytest.approx(
        [0.006, 0.004, 0.002, 0, 0.003, 0.002, 0.001, 0]
    )
    assert "schedules are worked out again" in run.log_file.read_text()


def test_an_env_that_cannot_be_restored_starts_a_new_episode():
    run = resume(train("dqn", "env.id=odd_envs:Drifting-v0"), "steps=96")
    rows = Checkpoints(run.checkpoints).latest_state()[1]["learner"]["memory"]["rows"]
    assert np.flatnonzero(rows["truncated"])[11:14].tolist() == [59, 63, 68]
    assert "1 of its 1 copies start a new episode" in run.log_file.read_text()
    assert run.summary()["resumes"][0]["restarted_envs"] == [0]


def test_the_thread_count_is_restored_and_a_change_is_recorded():
    run = train("ppo", "threads=2")
    run.write_config(run.config() | {"threads": "auto"})
    assert resume(run, "steps=80").summary()["machine"]["threads"] == 2
    assert resume(run, "steps=96", "threads=1").summary()["resumes"][1]["changes"] == {"threads": [2, 1]}


def test_a_damaged_checkpoint_gives_way_to_the_one_before():
    run, whole = (
        train("dqn", "agent.schedules.epsilon=null"),
        train("dqn", "agent.schedules.epsilon=null", "steps=96"),
    )
    damaged = Checkpoints(run.checkpoints).find("last").path / "state.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"x")
    assert resume(run, "steps=96").summary()["resumes"][0]["step"] == 48
    assert same_weights(run, whole)
    assert [row["step"] for row, _ in run.read_metrics()] == [16, 32, 48, 64, 80, 96]


def test_what_resume_refuses():
    run = train("ppo", "run_dir=run")
    with pytest.raises(InputError, match=r"'agent\.lr' cannot be changed.*init_from"):
        resume(run, "agent.lr=1")
    with run.owned(), pytest.raises(InputError, match="Another process"):
        resume(run, "steps=99")
    with pytest.raises(InputError, match="Continue it with `rlx resume`"):
        train("ppo", "run_dir=run")
    for file in run.checkpoints.rglob("state.*"):
        file.unlink()
    with pytest.raises(InputError, match="lost their state files"):
        resume(run, "steps=99")
    run.summary_file.write_text(json.dumps(run.summary() | {"format": 99}))
    with pytest.raises(InputError, match="newer rlx"):
        resume(run)


def test_init_from_starts_with_the_shipped_weights():
    source = train("ppo", "seed=5", "eval.select=last", "run_dir=source")
    tuned = train("ppo", "init_from=latest", "agent.lr=0")
    np.testing.assert_array_equal(
        last_weights(tuned)["actor.1.weight"], last_weights(source)["actor.1.weight"]
    )
    assert last_weights(tuned)["policy.inputs.leaves.0.normalizer.count"] == 128
    with pytest.raises(InputError, match="init_from=source do not fit"):
        train("ppo", "init_from=source", "network.hidden=[8]", "run_dir=never")
    assert not Path("never").exists()


def test_other_ways_to_end():
    by_episodes = train("ppo", f"env.id={PROBES}:Match-v0", "steps=null", "episodes=10")
    assert by_episodes.summary()["steps"] == 80
    by_return = train("ppo", "steps=1e5", "stop.return=5")
    assert (by_return.summary()["steps"], by_return.summary()["status"]) == (32, "finished")
    with pytest.raises(InputError, match=r"stop\.return=null"):
        resume(by_return, "steps=2e5")


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests" / "stored").glob("run-*")), ids=lambda path: path.name
)
def test_a_run_folder_of_a_released_format_opens(stored):
    run = RunFolder(Path(shutil.copytree(stored, "run")))
    rng, inputs = np.random.default_rng(0), onnxruntime.InferenceSession(run.policy_file).get_inputs()
    given = {each.name: rng.normal(size=(50, each.shape[1])).astype(np.float32) for each in inputs}
    shipped = onnx_actions(run.policy_file, **given)
    cli("export", "run")
    for name, values in onnx_actions(run.policy_file, **given).items():
        np.testing.assert_allclose(values, shipped[name], atol=1e-5)
    summary = resume(run, "steps=128").summary()
    assert (summary["steps"], summary["resumes"][0]["step"]) == (128, 64)
