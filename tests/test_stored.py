"""One folder of each kind that rlx 0.2.0 stored, as it wrote them. Every later version must open them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graph_runs import QUICK, SMALL_CONTROLLER
from helpers import ROOT, onnx_actions, rlx, summaries
from in_process import cli
from rlx.plugins.envs.gymnasium_env import Gymnasium, GymnasiumConfig

from rlx.io import datasets
from rlx.io.run_folder import RunFolder

SWEPT = (
    *("agent=ppo", "agent.rollout_steps=16", "agent.epochs=1", "agent.batch_size=16", "network.hidden=[2]"),
    *("steps=64", "eval.every=32", "checkpoint.every=32", "checkpoint.keep=1", "eval.episodes=2"),
    *("compile=false", "tracking.enabled=false"),
)
SEARCH = "search=tpe", "search.seeds=1", "search.confirm=1", "search.confirm_seeds=1"


@pytest.fixture(autouse=True)
def _forget_carried_code(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")
    yield
    sys.modules.pop("stored_env", None)


def copied(name):
    return RunFolder(Path(shutil.copytree(ROOT / "tests" / "stored" / "0.2.0" / name, name)))


def outputs(file):
    rng, inputs = np.random.default_rng(0), onnxruntime.InferenceSession(file).get_inputs()
    given = {each.name: rng.uniform(size=(20, each.shape[1])).astype(np.float32) for each in inputs}
    return onnx_actions(file, **given)


@pytest.mark.parametrize(
    "name",
    ["run", *(pytest.param(name, marks=pytest.mark.slow) for name in ("imported", "controller", "fit"))],
)
def test_a_run_gives_its_score_and_its_onnx_file_again_and_resumes(name):
    run = copied(name)
    before, [shipped] = run.summary(), run.path.glob("*.onnx")
    result = json.loads(cli("eval", name, "--json", "--trust"))
    if name == "fit":
        assert result["fit"] == before["fit"]
    else:
        assert result["eval_return_mean"] == pytest.approx(before["eval_return_mean"], rel=1e-4)
    cli("export", name, "-o", "again.onnx", "--trust")
    again = outputs("again.onnx")
    for output, values in outputs(shipped).items():
        np.testing.assert_allclose(again[output], values, atol=1e-5)
    cli("resume", name, f"steps={2 * before['steps']}", "--trust")
    after = run.summary()
    assert (after["status"], after["steps"]) == ("finished", 2 * before["steps"])
    assert (after["resumes"][0]["step"], after["resumes"][0]["restarted_envs"]) == (before["steps"], [])


@pytest.mark.slow
def test_a_simulator_takes_a_new_controller():
    copied("fit")
    reward = copied("controller").simulator / "reward" / "reward.py"
    settings = "env=graph", "env.model=fit", "env.control=valve", f"env.reward={reward}"
    cli("export", "fit", "--trust")
    cli("train", *settings, *SMALL_CONTROLLER, *QUICK, "run_dir=new")
    assert RunFolder.find("new").summary()["forecast"]["horizon"] == 6


def test_a_dataset_is_read_whole():
    copied("dataset-v0")
    with Gymnasium(GymnasiumConfig(id="Pendulum-v1")) as env:
        rows = datasets.read("dataset-v0", env.observations, env.actions, "action_mask")
    assert (len(rows["reward"]), rows["truncated"].sum()) == (30, 3)
    assert rows["reward"].sum() / 3 == pytest.approx(-78.6, abs=0.05)


def test_a_sweep_is_compared_and_its_jobs_are_known_again():
    copied("sweep")
    [env] = json.loads(cli("compare", "sweep", "--json"))["envs"]
    assert [len(group["scores"]) for group in env["groups"]] == [2]
    listed = cli("sweep", *SWEPT, "seed=0,1,2", "sweep_dir=sweep", "--dry-run")
    assert [line.split()[0] for line in listed.splitlines()[:-1]] == ["finished", "finished", "new"]


@pytest.mark.slow
def test_a_search_goes_on_from_its_study_and_its_winner_trains():
    copied("search")
    cli("train", "experiment=search/best.yaml", "tracking.enabled=false", "run_dir=winner")
    assert RunFolder.find("winner").config()["agent"]["lr"] == 0.00593932
    before = summaries("search")
    output = rlx(
        "sweep", *SWEPT, *SEARCH, "search.trials=3", "agent.lr=interval(0.001,0.01)", "sweep_dir=search"
    )
    assert "Trials: 3 complete" in output
    after = summaries("search")
    assert before.items() <= after.items()
    assert len(after) - len(before) in (1, 2)  # The new trial, and its confirmation if it is the best.
