"""Fits as runs: storing, resuming, stepping and exporting them."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from graph_runs import (
    CONSTANT,
    GRAPH,
    PHYSICS,
    QUICK,
    SMALL_FIT,
    controller_settings,
    copy_of_a_fit,
    fit_settings,
    remove_the_users_files,
    tank,
)
from helpers import ROOT, client, onnx_actions, rlx, rounds, summaries, write

from rlx.app import launch
from rlx.app.compose import compose
from rlx.core import InputError
from rlx.core.state import capture
from rlx.engine.accelerate import accelerate
from rlx.graph import GraphConfig, LoggedProcess, Simulated, Simulator
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import built, same_weights


@pytest.fixture
def fit(tmp_path_factory):
    return copy_of_a_fit(tmp_path_factory.getbasetemp())


def test_a_fit_resumes_exactly_after_its_files_have_gone(fit):
    cut = launch.train(compose(fit_settings(CONSTANT, "agent.lr=3e-2", "run_dir=cut")))
    remove_the_users_files()
    moved = cut.path.rename("moved")
    assert same_weights(launch.resume(str(moved), ["steps=40"]), RunFolder(Path("fit")))


def test_the_exported_graph_steps_as_a_rollout_does(fit):
    level, gain, rain = np.float32([[1.0], [3.0]]), np.float32([[0.2], [0.9]]), np.float32([[1], [0]])
    rolled = fit.rollout({"level": level}, 4, {"gain": gain, "rain": rain})
    state = {"state.ts_level": np.zeros((2, 2), np.float32), "state.started": np.zeros((2, 1), np.float32)}
    for step in range(4):
        outputs = onnx_actions("fit/graph.onnx", level=level, gain=gain, rain=rain, **state)
        for name in ("valve", "outflow", "next_level"):
            np.testing.assert_allclose(outputs[name], rolled[name][step], atol=1e-5)
        np.testing.assert_allclose(
            outputs["next_level"], level - outputs["outflow"] + 0.1 + 0.2 * rain, atol=1e-5
        )
        level, state = outputs["next_level"], {name: outputs[f"next_{name}"] for name in state}
    np.testing.assert_allclose(state["state.ts_level"], rolled["level"][2:, :, 0].T, atol=1e-5)


def test_nodes_carry_over_and_a_frozen_one_stays(fit):
    write(
        "graph.yaml",
        GRAPH.replace("valve: [ts_level, gain]", "valve: [ts_level]") + "    outflow: {freeze: true}\n",
    )
    with built(*fit_settings("init_from=fit")) as trainer:
        assert trainer.agent.carry_over(fit) == ["outflow"]
        rounds(trainer, 1)
        trainer.agent.validate()
        np.testing.assert_equal(
            capture(trainer.agent.kept.learned["outflow"]), capture(fit.model.learned["outflow"])
        )


def test_a_strangers_physics_runs_only_when_trusted(fit):
    write("fit/simulator/code/physics.py", f"open('ran', 'w').close()\n{PHYSICS}")
    with (
        pytest.raises(InputError, match="Python that you have not run before"),
        built(*controller_settings()),
    ):
        pass
    assert not Path("ran").exists()
    Simulator.load("fit", trust=True)
    assert Path("ran").exists()


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_a_strangers_run_cannot_point_at_python_outside_the_checked_folders(fit, monkeypatch):
    write("fit/other.py", "open('ran', 'w').close()")
    edit("fit/simulator/graph.json", "physics.balance", "../../other.balance")
    with pytest.raises(InputError, match="beside the graph file"):
        Simulator.load("fit")

    monkeypatch.syspath_prepend(Path.cwd())
    edit("fit/simulator/model.json", '"_target_": "', '"_target_": "fit.other.')
    Path("fit/summary.json").unlink()
    with pytest.raises(InputError, match="would import fit"):
        Simulator.load("fit/simulator")
    assert not Path("ran").exists()

    config = GraphConfig(id="graph", model="mine", control="valve", reward="fit/other.py", graph="fit/g.yaml")
    given = {"model": "theirs", "reward": b"fit/other.py", "graph": "fit/g.yaml"}
    opened = Simulated.reopened(config, Path("fit"), given)
    assert (opened.model, opened.graph) == ("mine", "fit/simulator")
    assert opened.reward == "fit/simulator/reward/reward.py"

    shutil.rmtree("fit/simulator")
    write("fit/simulator", GRAPH)
    with pytest.raises(InputError, match="damaged"):
        LoggedProcess.reopened(None, Path("fit"), {})


def test_a_fit_that_stopped_early_goes_on_with_a_larger_budget(fit):
    stopped = launch.train(compose(fit_settings("agent.lr=0", "agent.patience=1", "steps=90", CONSTANT)))
    assert stopped.summary()["steps"] == 20
    assert launch.resume(str(stopped.path), ["steps=99"]).summary()["steps"] == 30


def test_a_run_records_the_files_that_a_sweep_knows_it_by(fit):
    assert RunFolder(Path("fit")).summary()["files"] == {
        name: hashlib.sha256(Path(name).read_bytes()).hexdigest()
        for name in ("graph.yaml", "logs.npz", "physics.py")
    }
    write("other.yaml", GRAPH)
    with built(*controller_settings("env.graph=other.yaml")) as trainer:
        files = set(map(str, trainer.collector.env.files))
    assert files >= {"fit/simulator/weights.safetensors", "other.yaml", "physics.py", "reward.py"}


def test_a_simulator_of_a_released_format_opens():
    simulator = Simulator.load(ROOT / "tests" / "stored" / "simulator-1", trust=True)
    stepped = simulator.step({"level": [[2.0]], "gain": [[0.5]], "rain": [[1.0]]})
    found = [stepped[name].item() for name in ("valve", "outflow", "next_level")]
    assert found == pytest.approx([0.3, 0.16853, 2.13147], abs=1e-5)


@pytest.mark.slow
def test_fits_sweep_and_show_in_mlflow(fit):
    settings = [each for each in (*QUICK, *SMALL_FIT) if "tracking" not in each]
    shown = rlx(
        "fit", "graph.yaml", "logs.npz", *settings, "agent.lr=0,0.03", "sweep_dir=sweep", "-m", "--jobs", "1"
    )
    assert "agent.lr=0.03" in shown
    scores = {each["swept"]["agent.lr"]: each["eval_return_mean"] for each in summaries("sweep").values()}
    assert scores["0.03"] > scores["0"]
    for summary in summaries("sweep").values():
        assert "eval/nll/outflow" in client().get_run(summary["mlflow_run_id"]).data.metrics
        assert {"report.html", "graph.onnx"} <= {
            each.path for each in client().list_artifacts(summary["mlflow_run_id"])
        }
    again = (
        "fit",
        "graph.yaml",
        "logs.npz",
        *settings,
        "agent.lr=0,0.03",
        "sweep_dir=sweep",
        "-m",
        "--dry-run",
    )
    assert rlx(*again).count("finished") == 2
    np.savez("logs.npz", **tank(noise=0.3))
    assert "finished" not in rlx(*again)


@pytest.mark.slow
def test_a_fit_and_a_controller_compile_and_agree_with_eager(fit):
    for settings in (fit_settings("agent.rollout_coef=1"), controller_settings("pretrain.updates=0")):
        weights = []
        for wanted in (False, True):
            with built(*settings, "agent.adam_eps=1e-3") as trainer:
                assert accelerate(trainer.steps, wanted, print) is wanted
                rounds(trainer, 2)
                weights.append(capture(trainer.agent))
        for name, eager in weights[0].items():
            np.testing.assert_allclose(weights[1][name], eager, rtol=1e-3, atol=1e-4, err_msg=name)
