"""Bringing one MLflow run up to date with a run folder. Repeating it adds nothing twice."""

import contextlib
import functools
import hashlib
import json
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from rlx.core.errors import describe
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder
from rlx.io.tracking import artifacts_uri, database_file

_STATUS = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED"}
_LONGEST_VALUE, _LONGEST_KEY = 6000, 250


def _key(name: str) -> str:
    """A name that MLflow accepts: few kinds of character, and nothing that reads as a relative path."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:_LONGEST_KEY].split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield _key(f"{prefix}{key}"), text[:_LONGEST_VALUE]


class Store:
    """A tracking server or database."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.database = database_file(uri)
        with self._alone():
            self.client = mlflow.MlflowClient(uri)
            if self.database:
                with contextlib.closing(sqlite3.connect(self.database, timeout=60)) as connection:
                    connection.execute("PRAGMA journal_mode=WAL")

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


open_store = functools.cache(Store)


class Record:
    def __init__(self, folder: RunFolder, store: Store) -> None:
        self.folder = folder
        self.client = store.client
        self.uri = store.uri
        self._offset = 0
        with folder.lock("mlflow"):
            self.run = self._find_or_create(store)
            self.id = self.run.info.run_id
            if folder.summary().get("mlflow_run_id") != self.id:
                folder.update_summary(mlflow_run_id=self.id)
            self._send_config()
        # A resumed run repeats the steps since its checkpoint, and MLflow would keep both rows.
        self._sent: dict[str, set[int]] = defaultdict(set)
        for key in self.run.data.metrics:
            self._sent[key] = {metric.step for metric in self.client.get_metric_history(self.id, key)}

    def _find_or_create(self, store: Store) -> Run:
        summary, config = self.folder.summary(), self.folder.config()
        if summary.get("mlflow_run_id"):
            with contextlib.suppress(MlflowException):
                run = self.client.get_run(summary["mlflow_run_id"])
                if run.info.lifecycle_stage == "active":
                    return run
        experiment = store.experiment(config["tracking"]["experiment"])
        run_id = re.sub(r"\W", "", summary["id"])
        if found := self.client.search_runs([experiment], f"tags.`rlx.id` = '{run_id}'", max_results=1):
            return found[0]
        started = int(datetime.fromisoformat(summary["started"]).timestamp() * 1000)
        name = config["name"] or f"{config['agent']['_target_']}-{run_id[:6]}"
        tags = {"rlx.id": run_id, "mlflow.source.git.commit": summary["git_commit"]}
        return self.client.create_run(experiment, started, {k: v for k, v in tags.items() if v}, name)

    def _send_config(self) -> None:
        config, logged = self.folder.config(), self.run.data.params
        params = dict(flatten(config))
        tags = dict(flatten(config["tracking"]["tags"])) | {"rlx.folder": str(self.folder.path)}
        # A param can never change, so what a resume has changed becomes a tag.
        tags |= {
            _key(f"resumed.{key}"): value for key, value in params.items() if logged.get(key, value) != value
        }
        self.client.log_batch(
            self.id,
            params=[Param(key, value) for key, value in params.items() if key not in logged],
            tags=[RunTag(key, value) for key, value in tags.items()],
        )
        self.client.log_artifact(self.id, str(self.folder.config_file))

    def _send_metrics(self, rows: list[dict[str, float]]) -> None:
        now = int(time.time() * 1000)
        metrics = [
            Metric(_key(key), value, now, int(row["step"]))
            for row in rows
            for key, value in row.items()
            if key != "step" and row["step"] not in self._sent[_key(key)]
        ]
        if metrics:
            self.client.log_batch(self.id, metrics=metrics)

    def update(self, abandoned: bool) -> bool:
        """Send what is new. `abandoned` says that no process is training. Gives whether the run is over."""
        with self.folder.lock("mlflow"):
            # The summary is read first: once it says that the run is over, no row can follow.
            summary = self.folder.summary()
            new = list(self.folder.read_metrics(self._offset))
            self._send_metrics([row for row, _ in new])
            self._offset = new[-1][1] if new else self._offset
            status = "interrupted" if abandoned and summary["status"] == "running" else summary["status"]
            if status == "finished":
                self._send_metrics(
                    [{"step": summary["steps"], "eval_return_mean": summary["eval_return_mean"]}]
                )
                self._send_policy()
            if status != "running":
                self.client.log_artifact(self.id, str(self.folder.summary_file))
                self.client.set_terminated(self.id, _STATUS.get(status, "KILLED"))
            elif self.run.info.status != "RUNNING":
                self.client.update_run(self.id, "RUNNING")
                self.run = self.client.get_run(self.id)
        return status != "running"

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

    def update(self, abandoned: bool) -> None:
        """Send what is new. `abandoned` says that nothing is training in these folders any more."""
        for folder, uri in list(self.open.items()):
            try:
                # After a failure it is unknown what arrived, so the next try starts from a new record.
                record = self._records.pop(folder, None) or Record(RunFolder(folder), open_store(uri))
                if record.update(abandoned):
                    del self.open[folder]
                else:
                    self._records[folder] = record
                self.problems.pop(folder, None)
            except Exception as error:
                self.problems[folder] = redact(" ".join(describe(error).split()))[:300]
