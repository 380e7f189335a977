"""Starting the process that mirrors run folders to MLflow. Training never imports MLflow or waits on it."""

import contextlib
import json
import logging
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from rlx.core.errors import InputError
from rlx.io.redaction import redact
from rlx.io.run_folder import OUTPUTS
from rlx.io.secret_settings import filled

log = logging.getLogger(__name__)

DATABASE = "mlflow.db"
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_FINISHING_SECONDS = 180


def database_uri(outputs: Path, name: str = DATABASE) -> str:
    return f"sqlite:///{quote((outputs / name).resolve().as_posix(), safe='/:')}"


def database_file(uri: str) -> Path | None:
    return (
        Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).absolute()
        if uri.startswith("sqlite:///")
        else None
    )


def artifacts_uri(database: Path) -> str:
    return database.absolute().with_name("mlartifacts").as_uri()


def follow_move(database: Path) -> None:
    """Point the database at the artifacts beside it. MLflow stores their paths absolute, and folders move."""
    if not database.with_name("mlartifacts").is_dir():
        return
    new = artifacts_uri(database)
    columns = {
        "experiments": "artifact_location",
        "runs": "artifact_uri",
        "logged_models": "artifact_location",
    }
    with contextlib.closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/mlartifacts'"
        for old in {old for (old,) in connection.execute(query)} - {new}:
            for table, column in columns.items():
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def mlflow_environment() -> dict[str, str]:
    """The environment for a process that uses MLflow. By default it retries a dead server for minutes."""
    impatient = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
    return impatient | dict(os.environ) | QUIET_MLFLOW


def choose_uri(configured: str | None, folder: Path | None = None) -> str:
    """The configured URI, or the environment's, or the default database around `folder`, or the one here."""
    configured = filled(configured, "Set it, or name another tracking URI.")
    if uri := configured or os.environ.get("MLFLOW_TRACKING_URI"):
        if urlsplit(uri).scheme in ("", "file") and not uri.startswith("databricks"):
            raise InputError(
                f"The tracking URI '{redact(uri)}' is a folder, which MLflow no longer takes. "
                "Use a server's address, or a database such as sqlite:///mlflow.db."
            )
        return uri
    around = [place for place in folder.resolve().parents if place.name == OUTPUTS.name] if folder else []
    return database_uri(next((place for place in around if (place / DATABASE).exists()), OUTPUTS))


class Tracker:
    """A process beside this one that follows folders into MLflow. Leaving the context waits for the rest."""

    def __init__(self, phase: Callable[[str], None], niceness: int = 10) -> None:
        self._phase = phase
        self._followed: set[Path] = set()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlx.io.mlflow_mirror", str(niceness)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=mlflow_environment() | {"OMP_NUM_THREADS": "1"},
            process_group=0,  # Out of reach of Ctrl-C, so that it can close the record.
        )

    def follow(self, folder: Path, uri: str) -> None:
        self._followed.add(folder)
        # Through the pipe, because a URI may hold a password and arguments are visible to all.
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            print(json.dumps([str(folder.absolute()), uri]), file=self._process.stdin, flush=True)

    def _wait(self) -> list[str]:
        """The reasons why any record is incomplete."""
        seconds = _FINISHING_SECONDS + len(self._followed)
        try:
            output, _ = self._process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return [f"it did not finish in {seconds} s"]
        code = self._process.returncode
        return output.splitlines() or ([f"its process ended with code {code}"] if code else [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            if self._followed:
                self._phase("Completing the MLflow record")
                for problem in self._wait():
                    log.warning(
                        "MLflow's record is incomplete; `rlx sync` completes it. The cause: %s", problem
                    )
        finally:
            self._process.kill()
            self._process.communicate()
