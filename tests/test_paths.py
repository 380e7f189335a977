"""Awkward paths and names in every command. test_docs.py works in such a folder too."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import stable_baselines3
import yaml
from graph_runs import QUICK, SMALL_CONTROLLER, SMALL_FIT
from helpers import all_runs, client, rlx, small, summaries, write
from hypothesis import given
from hypothesis import strategies as st
from in_process import cli

from rlx.io.run_folder import RunFolder, default_path

ODD = "it's a=1, é [店] (2) #%"
HOSTILE = '=<b>../"x" {é}</b>'


@pytest.fixture(autouse=True)
def _awkward_working_directory(_empty_working_directory, monkeypatch):
    Path(ODD).mkdir()
    monkeypatch.chdir(ODD)


def offered(output):
    """The commands that an output offers next, as a shell would split them."""
    return [shlex.split(line[line.index("rlx ") :])[1:] for line in output.splitlines() if "  rlx " in line]


def test_the_commands_on_a_run():
    write(f"{ODD} conf/experiment/é.yaml", "seed: 5")
    run, folder = f"{ODD}/run", ["--config-dir", f"{ODD} conf"]
    assert "CartPole-v1" in cli("describe", "experiment=é", *folder)
    said = cli("train", *small("ppo", "experiment=é", f"run_dir={run}", f"name={HOSTILE}"), *folder)
    assert [RunFolder(Path(run)).config()[key] for key in ("seed", "name")] == [5, HOSTILE]
    evaluate, resume = offered(said)
    assert "Return" in cli(*evaluate)
    cli(*resume)
    assert RunFolder.find("latest").summary()["steps"] == 128
    cli("export", run, "-o", f"{ODD}.onnx")
    onnxruntime.InferenceSession(f"{ODD}.onnx")
    cli("record", run, "-o", f"{ODD} demos", "--episodes", 2)
    sources = f"dataset={ODD} demos", f"init_from={run}", "pretrain.updates=1"
    cli("train", *small("ppo", *sources, f"hydra.run.dir={ODD}/cloned"))
    compared = cli("compare", ODD, "--json", "--csv", f"{ODD}.csv", "--html", f"{ODD}.html")
    assert len(json.loads(compared)["envs"][0]["groups"]) == 2
    assert "&#39;s a=1, é" in Path(f"{ODD}.html").read_text()


@given(st.text("./\\\0 a", max_size=5) | st.text() | st.just("é" * 300))
def test_any_name_makes_one_folder_under_outputs(name):
    path = default_path(name, name, "0" * 32)
    path.mkdir(parents=True, exist_ok=True)
    assert path.resolve().parents[2] == Path("outputs").resolve()


@pytest.mark.slow
def test_importing():
    write(f"{ODD}/ppo.yml", "CartPole-v1: {n_timesteps: 77, policy: MlpPolicy}")
    said = cli("import", f"{ODD}/ppo.yml", "env.id=CartPole-v1", "-o", f"{ODD}.yaml")
    [train] = offered(said.replace("Next:", " "))
    assert yaml.safe_load(cli(*train, "--cfg", "job"))["steps"] == 77
    stable_baselines3.PPO("MlpPolicy", "CartPole-v1").save(f"{ODD}/{ODD}.zip")
    settings = "env.id=CartPole-v1", "tracking.enabled=false", "eval.episodes=1", f"run_dir={ODD}/run"
    cli("import", f"{ODD}/{ODD}.zip", "--trust", *settings)
    assert Path(ODD, "run", "policy.onnx").exists()


def write_logs(name, headers):
    rows = np.random.default_rng(0).random((60, len(headers))).round(3)
    rows[:, -1] = np.arange(60) // 6 / 10
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([headers, *rows])


@pytest.mark.slow
def test_a_graph_whose_nodes_have_any_names():
    state, control, gain = HOSTILE, "öffnung 1", "-k.0"
    graph = {
        "graph": {control: [state], f"next_{state}": [state, control, gain]},
        "columns": [{name: {"dim": name, "type": "continuous"}} for name in (state, control, gain)],
        "tunable": [gain],
        "data": {"trajectory": gain},
    }
    write(f"{ODD}.yaml", json.dumps(graph))
    write(f"{ODD}.py", f"def reward(data):\n    return data[{state!r}]\n")
    write_logs(logs := f"{ODD}.csv", [state, control, gain])
    assert "<b>" not in cli("describe", f"{ODD}.yaml", "--mermaid")
    fit, controller = Path(ODD, "fit"), Path(ODD, "controller")
    cli("fit", f"{ODD}.yaml", logs, *QUICK, *SMALL_FIT, f"run_dir={fit}")
    files = f"env.model={fit}", f"env.control={control}", f"env.reward={ODD}.py", f"env.graph={ODD}.yaml"
    cli("train", "env=graph", *files, *QUICK, *SMALL_CONTROLLER, "env.horizon=3", f"run_dir={controller}")
    policy = onnxruntime.InferenceSession(controller / "policy.onnx")
    assert [each.name for each in (*policy.get_inputs(), *policy.get_outputs())] == [state, control]
    cli("eval", controller, "--data", logs)
    cli("export", fit, "--node", f"next_{state}")
    assert len(list(fit.glob("node-*.onnx"))) == 1
    found = json.loads(
        cli("optimize", fit, "--reward", f"{ODD}.py", "--trials", 2, "--json").partition("\n")[2]
    )
    assert list(found["tunable"]) == [gain]
    pages = list(Path(ODD).rglob("*.html"))
    assert len(pages) == 3
    assert not any("<b>" in page.read_text() for page in pages)
    [table] = controller.glob("*.csv")
    headers = next(csv.reader(table.read_text("utf-8-sig").splitlines()))
    assert any(each.startswith(f"'{state}") for each in headers)

    describe, start = offered(cli("new", "graph", logs))
    assert state in cli(*describe)
    assert "1 jobs" in cli(*start, "-m", "--dry-run")


@pytest.mark.slow
def test_a_sweep_over_paths_and_its_record_in_mlflow():
    for name in ("é 1", "é=2"):
        cli("train", *small("ppo", f"run_dir={name}"))
    settings = "init_from=é 1,é=2", f"sweep_dir={ODD}", f"name={HOSTILE}", f"tracking.experiment={HOSTILE}"
    rlx("sweep", *small("ppo", *settings), "--jobs", 1)
    assert {RunFolder(run).config()["init_from"] for run in summaries(ODD)} == {"é 1", "é=2"}
    assert "<b>" not in Path(ODD, "report.html").read_text()
    cli("sync", ODD)
    assert len(all_runs(client())) == 3
    assert client().get_experiment_by_name(HOSTILE)
