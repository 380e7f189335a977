"""Bringing one MLflow run up to date with a run folder. Repeating it adds nothing twice."""

import contextlib
import functools
import glob
import hashlib
import re
import secrets
import sqlite3
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

import mlflow
import yaml
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from rlx.core.errors import describe
from rlx.io.flat import as_text, flatten
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder
from rlx.io.selection import selected
from rlx.io.sweep_folder import SweepFolder, open_folder
from rlx.io.tracking import artifacts_uri, database_file, database_uri, follow_move

_STATUS = {"finished": "FINISHED", "failed": "FAILED"}
_LONGEST_VALUE, _LONGEST_KEY = 6000, 250


def _key(name: str) -> str:
    """A name that MLflow accepts: few kinds of character, and nothing that reads as a relative path."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:_LONGEST_KEY].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


def _entries(config: dict[str, Any]) -> dict[str, str]:
    return {_key(key): as_text(value)[:_LONGEST_VALUE] for key, value in flatten(config).items()}


def _milliseconds(summary: dict[str, Any]) -> int:
    return int(datetime.fromisoformat(summary["started"]).timestamp() * 1000)


def _create(database: Path) -> None:
    """MLflow makes its tables one at a time, and can never open a database that has only some of them."""
    for leftover in database.parent.glob(f".{glob.escape(database.name)}.*.new*"):
        leftover.unlink()
    for ending in ("-wal", "-shm", "-journal"):  # SQLite would apply a deleted database's to the new one.
        database.with_name(database.name + ending).unlink(missing_ok=True)
    new = database.with_name(f".{database.name}.{secrets.token_hex(4)}.new")
    mlflow.MlflowClient(database_uri(new.parent, new.name))
    new.replace(database)


class Store:
    """A tracking server or database."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.database = database_file(uri)
        with self._alone():
            if self.database and not self.database.exists():
                _create(self.database.resolve())
            self.client = mlflow.MlflowClient(uri)
            if self.database:
                with contextlib.closing(sqlite3.connect(self.database, timeout=60)) as connection:
                    connection.execute("PRAGMA journal_mode=WAL")
                follow_move(self.database)

    def _alone(self) -> contextlib.AbstractContextManager:
        # Processes that set up one new database, or one experiment, at the same time crash.
        if self.database is None:
            return contextlib.nullcontext()
        self.database.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.database.with_name(f".{self.database.name}.lock"))

    def experiment(self, name: str) -> str:
        with self._alone():
            if found := self.client.get_experiment_by_name(name):
                if found.lifecycle_stage != "active":
                    self.client.restore_experiment(found.experiment_id)
                return found.experiment_id
            artifacts = artifacts_uri(self.database) if self.database else None
            return self.client.create_experiment(name, artifacts)

    def run_for(self, folder: RunFolder) -> Run:
        """The MLflow run of a run or sweep, which is created if this store has none."""
        summary = folder.summary()
        if summary["mlflow_run_id"]:
            with contextlib.suppress(MlflowException):
                run = self.client.get_run(summary["mlflow_run_id"])
                if run.info.lifecycle_stage == "active":
                    return run
        config, run_id = folder.config(), re.sub(r"\W", "", summary["id"])
        tags = {"rlx.id": run_id, "mlflow.source.git.commit": summary.get("git_commit")}
        if sweep := SweepFolder.around(folder.path):
            parent = self.run_for(sweep).info
            experiment, tags["mlflow.parentRunId"] = parent.experiment_id, parent.run_id
        else:
            experiment = self.experiment(config["tracking"]["experiment"])
        if found := self.client.search_runs([experiment], f"tags.`rlx.id` = '{run_id}'", max_results=1):
            run = found[0]
        else:
            name = config["name"] or f"{config['agent']['_target_']}-{run_id[:6]}"
            given = {key: value for key, value in tags.items() if value}
            run = self.client.create_run(experiment, _milliseconds(summary), given, name[:_LONGEST_KEY])
        # The ids that other servers gave it still name it.
        known = sorted({*summary.get("mlflow_run_ids", ()), run.info.run_id})
        folder.update_summary(mlflow_run_id=run.info.run_id, mlflow_run_ids=known)
        return run


open_store = functools.cache(Store)


class Record:
    def __init__(self, folder: RunFolder, store: Store) -> None:
        self.folder = folder
        self.client = store.client
        self.uri = store.uri
        self._offset = 0
        self._patterns = folder.config()["tracking"].get("metrics", "*")
        with folder.lock("mlflow"):
            self.run = store.run_for(folder)
            self.id = self.run.info.run_id
            self._status = self.run.info.status
            self._send_config()
        # A resumed run repeats the steps since its checkpoint, and MLflow would keep both rows.
        self._sent: dict[str, set[int]] = defaultdict(set)
        for key in self.run.data.metrics:
            self._sent[key] = {metric.step for metric in self.client.get_metric_history(self.id, key)}

    def _send_config(self) -> None:
        config, logged = redact(self.folder.config()), self.run.data.params
        # A swept group, as in `agent=ppo,dqn`, is no key of the config, but charts must group by it too.
        params = _entries(self.folder.summary().get("swept", {})) | _entries(config)
        tags = _entries(config["tracking"]["tags"]) | {"rlx.folder": str(self.folder.path)}
        # A param can never change, so what a resume has changed becomes a tag.
        tags |= {
            _key(f"resumed.{key}"): value for key, value in params.items() if logged.get(key, value) != value
        }
        self.client.log_batch(
            self.id,
            params=[Param(key, value) for key, value in params.items() if key not in logged],
            tags=[RunTag(key, value) for key, value in tags.items()],
        )
        self.client.log_text(
            self.id, yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "config.yaml"
        )

    def _send_metrics(self, rows: list[dict[str, float]], started: int) -> None:
        keys = {key: _key(key) for key in selected({key for row in rows for key in row}, self._patterns)}
        metrics = [
            Metric(keys[key], value, started + int(1000 * row["time/train_seconds"]), int(row["step"]))
            for row in rows
            for key, value in row.items()
            if key in keys and row["step"] not in self._sent[keys[key]]
        ]
        if metrics:
            self.client.log_batch(self.id, metrics=metrics)
            self._status = "RUNNING" if self._status == "RUNNING" else None

    def _send_result(self, summary: dict[str, Any]) -> None:
        if isinstance(self.folder, SweepFolder):
            for file in (self.folder.report_file, self.folder.best_file):
                if file.exists():
                    self.client.log_artifact(self.id, str(file))
        elif summary["status"] == "finished":
            score, step = summary["eval_return_mean"], summary["steps"]
            if (
                step not in self._sent["eval_return_mean"]
                or score != self.run.data.metrics["eval_return_mean"]
            ):
                self.client.log_metric(self.id, "eval_return_mean", score, step=step)
            self._send_policy()
            for file in (self.folder.report_file, self.folder.path / "graph.onnx"):
                if file.is_file() and not file.is_symlink():
                    self.client.log_artifact(self.id, str(file))
        self._send_videos()
        self.client.log_artifact(self.id, str(self.folder.summary_file))

    def _send_videos(self) -> None:
        if videos := sorted(self.folder.videos.glob("step-*.mp4")):
            sent = {(each.path, each.file_size) for each in self.client.list_artifacts(self.id, "videos")}
            for video in videos:
                # A link in a stranger's run could name any file of this user's.
                inside = video.resolve().is_relative_to(self.folder.path.resolve())
                if inside and (f"videos/{video.name}", video.stat().st_size) not in sent:
                    self.client.log_artifact(self.id, str(video), "videos")

    def update(self, abandoned: bool) -> bool:
        """Send what is new. `abandoned` says that no process is training. Gives whether the run is over."""
        with self.folder.lock("mlflow"):
            # The summary is read first: once it says that the run is over, no row can follow.
            summary = self.folder.summary()
            new = list(self.folder.read_metrics(self._offset))
            self._send_metrics([row for row, _ in new], _milliseconds(summary))
            self._offset = new[-1][1] if new else self._offset
            over = abandoned or summary["status"] != "running"
            status = _STATUS.get(summary["status"], "KILLED") if over else "RUNNING"
            if over:
                self._send_result(summary)
            if status != self._status:
                (self.client.set_terminated if over else self.client.update_run)(self.id, status)
                self._status = status
            if status == "FINISHED":
                self.folder.update_summary(mlflow_complete=True)
        return over

    def _send_policy(self) -> None:
        import onnx
        from mlflow.models import ModelSignature
        from mlflow.types import Schema, TensorSpec

        if not self.folder.policy_file.exists():
            return
        content = self.folder.policy_file.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        if self.run.data.tags.get("rlx.policy_sha256") == digest:
            return

        def spec(value: onnx.ValueInfoProto) -> TensorSpec:
            tensor = value.type.tensor_type
            shape = [-1, *(dim.dim_value for dim in tensor.shape.dim[1:])]
            return TensorSpec(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape, value.name)

        model = onnx.load_from_string(content)
        inputs, outputs = (
            Schema([spec(value) for value in side]) for side in (model.graph.input, model.graph.output)
        )
        mlflow.set_tracking_uri(self.uri)
        with mlflow.start_run(self.id):
            mlflow.onnx.log_model(
                model,
                name="policy",
                signature=ModelSignature(inputs, outputs),
                pip_requirements=["onnx", "onnxruntime"],
                save_as_external_data=False,
                onnx_execution_providers=["CPUExecutionProvider"],
            )
        self.client.set_tag(self.id, "rlx.policy_sha256", digest)


class Follower:
    """Keeps several records up to date until each is complete."""

    def __init__(self) -> None:
        self.open: dict[Path, str] = {}
        """The tracking URI of each folder whose record is not complete."""
        self.problems: dict[Path, str] = {}
        self._records: dict[Path, Record] = {}

    def add(self, folder: Path, uri: str) -> None:
        self.open[folder] = uri
        self._records.pop(folder, None)  # A job that starts again may have cut its metrics back.

    def update(self, abandoned: bool) -> None:
        """Send what is new. `abandoned` says that nothing is training in these folders any more."""
        for folder, uri in list(self.open.items()):
            try:
                # After a failure it is unknown what arrived, so the next try starts from a new record.
                record = self._records.pop(folder, None) or Record(open_folder(folder), open_store(uri))
                if record.update(abandoned):
                    del self.open[folder]
                else:
                    self._records[folder] = record
                self.problems.pop(folder, None)
            except Exception as error:
                self.problems[folder] = redact(" ".join(describe(error).split()))[:300]
