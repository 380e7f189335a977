"""What the first release stored, before configs had today's settings and before Taxi's mask was used."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, rlx, summaries, write
from in_process import cli, own_plugins  # noqa: F401

from rlx.core import MASK
from rlx.engine.checkpoints import Checkpoints
from rlx.io.run_folder import RunFolder

SETTINGS = (
    *("agent=ppo", "env.id=Taxi-v4", "env.max_episode_steps=8", "agent.rollout_steps=16", "agent.epochs=1"),
    *("agent.batch_size=16", "network=mlp", "network.hidden=[1]", "compile=false", "tracking.enabled=false"),
    *("eval.episodes=2", "steps=64", "eval.every=null", "checkpoint.every=32"),
)


@pytest.fixture
def runs():
    shutil.copytree(ROOT / "tests" / "stored" / "sweep-1", "sweep")
    return sorted(map(RunFolder, summaries("sweep")), key=lambda run: run.config()["seed"])


def kill(run):
    Checkpoints(run.checkpoints).drop_after(32)
    run.update_summary(status="running", steps=32)


def states(*more):
    listed = cli("sweep", *SETTINGS, "sweep_dir=sweep", "seed=0,1,2", *more, "--dry-run")
    return [line.split()[0] for line in listed.splitlines()[:-1]]


def test_an_old_sweeps_jobs_are_known_again_unless_a_new_setting_is_used(runs):
    kill(runs[1])
    assert states() == states("profile=true", "tracking.tensorboard=true") == ["finished", "resume", "new"]
    assert states("env.action_repeat=2") == states("callback=plateau") == ["new"] * 3


@pytest.mark.slow
def test_an_old_sweep_skips_its_finished_jobs_and_resumes_the_rest(runs):
    finished, killed = runs
    before = finished.summary_file.read_bytes()
    kill(killed)
    rlx("sweep", *SETTINGS, "sweep_dir=sweep", "seed=0,1")
    assert (len(summaries("sweep")), finished.summary_file.read_bytes()) == (2, before)
    assert (killed.summary()["status"], killed.summary()["resumes"][0]["step"]) == ("finished", 32)
    assert states() == ["finished", "finished", "new"]


def test_an_old_run_opens_without_a_mask(runs):
    run = runs[0]
    assert (
        json.loads(cli("eval", run.path, "--json"))["eval_return_mean"] == run.summary()["eval_return_mean"]
    )
    cli("export", run.path)
    for steps in (80, 96):
        cli("resume", run.path, f"steps={steps}")
    assert run.summary()["steps"] == 96
    assert MASK not in run.summary()["spaces"]["observations"]


def groups(*folders):
    [env] = json.loads(cli("compare", *folders, "--json"))["envs"]
    return sorted(len(group["scores"]) for group in env["groups"])


def test_old_and_new_runs_of_the_same_settings_are_one_group(runs):
    cli("train", *SETTINGS, "seed=2", "env.action_mask=null", "profile=true", "run_dir=same")
    cli("train", *SETTINGS, "seed=3", "run_dir=masked")
    assert groups("sweep", "same") == [3]
    assert groups("sweep", "same", "masked") == [1, 3]


@pytest.mark.usefixtures("own_plugins")
def test_compare_runs_no_plugin_that_the_user_has_not(runs):
    text = "@register('theirs')\nclass Theirs:\n    Config = __import__('os').mkdir('ran')\n"
    write("plugins/theirs.py", text)
    runs[0].write_config(runs[0].config() | {"memory": {"_target_": "theirs"}})
    assert groups("sweep") == [1, 1]
    assert not Path("ran").exists()
