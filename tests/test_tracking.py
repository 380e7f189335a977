import contextlib
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest
from helpers import PROBES, all_runs, client, command, onnx_actions, processes_here, rlx, small, train

from rlx.app import launch
from rlx.io.mlflow_record import Store
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder
from rlx.io.tracking import Tracker, database_uri

TRACKED = "tracking.enabled=true"


def test_a_run_is_mirrored_and_stays_one_run_when_extended(monkeypatch):
    Path("é 100%?#").mkdir()
    monkeypatch.chdir("é 100%?#")
    run = train("ppo", TRACKED, "name=first try", f"tracking.tags.a$b={'x' * 10_000}")
    launch.resume(run.summary()["mlflow_run_id"], ["steps=128"])
    summary, store = run.summary(), client()
    [record] = store.search_runs([store.get_experiment_by_name("CartPole-v1").experiment_id])
    assert (record.info.run_id, record.info.status) == (summary["mlflow_run_id"], "FINISHED")
    assert record.info.run_name == "first try"
    assert (record.data.params["steps"], record.data.tags["resumed.steps"]) == ("64", "128")
    assert (record.data.params["agent.lr"], len(record.data.params["tracking.tags.a_b"])) == ("0.0003", 6000)
    assert record.data.metrics["eval_return_mean"] == summary["eval_return_mean"]
    history = store.get_metric_history(record.info.run_id, "loss/value")
    assert sorted((m.step, m.value) for m in history) == [
        (r["step"], r["loss/value"]) for r, _ in run.read_metrics()
    ]
    assert "config.yaml" in [artifact.path for artifact in store.list_artifacts(record.info.run_id)]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    model = mlflow.pyfunc.load_model(f"runs:/{record.info.run_id}/policy")
    [spec] = model.metadata.get_input_schema().inputs
    assert (spec.name, spec.shape, spec.type) == ("obs", (-1, 4), np.float32)
    obs = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    np.testing.assert_array_equal(
        model.predict({"obs": obs})["action"], onnx_actions(run.policy_file, obs=obs)["action"]
    )
    assert [path.name for path in Path().iterdir()] == ["outputs"]


def test_a_killed_run_logs_no_step_twice():
    settings = f"env.id={PROBES}:Match-v0", TRACKED, "steps=160", "checkpoint.every=64", "run_dir=run"
    rlx("train", *small("ppo", *settings), code=-9, env={"RLX_PROBE_SIGNAL": "KILL:120"})
    assert not psutil.wait_procs(processes_here(), timeout=120)[1]
    run_id = RunFolder.find("run").summary()["mlflow_run_id"]
    assert client().get_run(run_id).info.status == "KILLED"
    assert launch.resume("run", []).summary()["mlflow_run_id"] == run_id
    assert sorted(metric.step for metric in client().get_metric_history(run_id, "loss/value")) == [
        *range(16, 161, 16)
    ]


@pytest.mark.slow
def test_a_server_that_is_down_stops_nothing_and_its_password_is_kept_nowhere():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2@127.0.0.1:{unanswered.getsockname()[1]}"
        output = rlx("train", *small("ppo", TRACKED, f"tracking.uri={uri}", "run_dir=run"))
    assert "MLflow's record is incomplete" in output
    assert RunFolder.find("run").summary()["status"] == "finished"
    assert "hunter2" not in output
    assert not [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert "Not sent" in rlx("sync", code=1)

    for _ in range(2):
        rlx("sync", "--uri", database_uri(Path("outputs")))
    [record] = all_runs(client())
    assert (record.info.status, len(record.outputs.model_outputs)) == ("FINISHED", 1)
    for key, count in (("loss/value", 4), ("eval_return_mean", 1)):
        assert len(client().get_metric_history(record.info.run_id, key)) == count


@pytest.mark.slow
def test_sync_follows_a_moved_outputs_folder():
    before = train("ppo", TRACKED).summary()["mlflow_run_id"]
    Path("new place").mkdir()
    Path("outputs").rename("new place/outputs")
    rlx("sync", cwd="new place")
    store = client("new place/outputs")
    assert [record.info.run_id for record in all_runs(store)] == [before]
    assert {artifact.path for artifact in store.list_artifacts(before)} == {"config.yaml", "summary.json"}
    assert not Path("outputs").exists()


def test_a_new_database_takes_nothing_from_the_log_of_a_deleted_one():
    with contextlib.closing(sqlite3.connect("old.db")) as old:
        old.executescript("PRAGMA journal_mode=WAL; CREATE TABLE deleted (x)")
        shutil.copy("old.db-wal", "mlflow.db-wal")
    store = Store(database_uri(Path()))
    assert [each.name for each in store.client.search_experiments()] == ["Default"]
    with contextlib.closing(sqlite3.connect("mlflow.db")) as new:
        assert not new.execute("SELECT * FROM sqlite_master WHERE name = 'deleted'").fetchall()


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("postgresql://me:p@ss/w@db:5432/x", "postgresql://db:5432/x"),
        ("http://host/?api_key=abc&orderByKey=name", "http://host/?orderByKey=name"),
        ("https://token@host/path", "https://host/path"),
        ("mysql://db/x?password=abc&ssl=1", "mysql://db/x?ssl=1"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_redaction(uri, shown):
    assert redact({"a": [f"see {uri} now"]}) == {"a": [f"see {shown} now"]}


@pytest.mark.slow
def test_eight_runs_that_start_on_a_new_database_are_all_tracked():
    first = train("ppo", "run_dir=run0")
    with contextlib.ExitStack() as stack:
        for number in range(8):
            run = RunFolder(Path(shutil.copytree(first.path, f"copy{number}")))
            run.update_summary(id=f"id{number}")
            stack.enter_context(Tracker(print)).follow(run.path, database_uri(Path("outputs")))
    assert [record.info.status for record in all_runs(client())] == ["FINISHED"] * 8


@pytest.mark.slow
def test_a_server_that_comes_up_partway_gets_the_whole_record():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    run = train("ppo", TRACKED, "run_dir=run", "tracking.uri=sqlite:///other.db")
    run.update_summary(status="running")
    with Tracker(print) as tracker:
        tracker.follow(run.path, f"http://127.0.0.1:{port}")
        train("ppo", TRACKED)
        ui = subprocess.Popen(command("ui", "--port", port), stdout=subprocess.PIPE, text=True)
        next(line for line in ui.stdout if line.startswith("http"))
        run.update_summary(status="finished")
    ui.terminate()
    ui.communicate()
    run_id = run.summary()["mlflow_run_id"]
    assert client().get_run(run_id).info.status == "FINISHED"
    assert len(client().get_metric_history(run_id, "loss/value")) == 4


@pytest.mark.slow
def test_the_ui_serves_on_loopback_takes_runs_and_stops_cleanly():
    train("ppo", TRACKED)
    with psutil.Popen(command("ui"), stdout=subprocess.PIPE, text=True) as ui:
        try:
            link = next(line.strip() for line in ui.stdout if line.startswith("http"))
            address = re.fullmatch(
                r"(http://127.0.0.1:\d+)/#/experiments/1/runs\?.*compareRunsMode=CHART", link
            )[1]
            assert b"<html" in urllib.request.urlopen(link).read()
            family = ui.children(recursive=True)
            assert {link.laddr.ip for process in family for link in process.net_connections()} == {
                "127.0.0.1"
            }
            remote = train("ppo", TRACKED, f"tracking.uri={address}", "tracking.experiment=remote")
            record = mlflow.MlflowClient(address).get_run(remote.summary()["mlflow_run_id"])
            assert (record.info.status, len(record.outputs.model_outputs)) == ("FINISHED", 1)
        finally:
            ui.send_signal(signal.SIGTERM)
    assert not psutil.wait_procs(family, timeout=10)[1]
    assert [path.name for path in Path().iterdir()] == ["outputs"]
