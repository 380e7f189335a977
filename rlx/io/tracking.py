"""Starting the process that mirrors run folders to MLflow. Training never imports MLflow or waits on it."""

import contextlib
import json
import logging
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from rlx.core.errors import InputError
from rlx.io.redaction import redact
from rlx.io.run_folder import OUTPUTS, RunFolder

log = logging.getLogger(__name__)

DATABASE = "mlflow.db"
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_FINISHING_SECONDS = 180


def database_uri(outputs: Path) -> str:
    return f"sqlite:///{quote((outputs / DATABASE).resolve().as_posix(), safe='/:')}"


def database_file(uri: str) -> Path | None:
    return (
        Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).absolute()
        if uri.startswith("sqlite:///")
        else None
    )


def choose_uri(configured: str | None, run: RunFolder | None = None) -> str:
    """The configured URI, or the environment's, or else the default database that holds `run` or is here."""
    if uri := configured or os.environ.get("MLFLOW_TRACKING_URI"):
        if urlsplit(uri).scheme in ("", "file") and not uri.startswith("databricks"):
            raise InputError(
                f"The tracking URI '{redact(uri)}' is a folder, which MLflow no longer takes. "
                "Use a server's address, or a database such as sqlite:///mlflow.db."
            )
        return uri
    around = run.path.resolve().parents if run else ()
    return database_uri(next((folder for folder in around if (folder / DATABASE).exists()), OUTPUTS))


class Tracker:
    """A process beside this one that follows run folders until `finish`."""

    def __init__(self) -> None:
        impatient = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlx.io.mlflow_mirror"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=impatient | dict(os.environ) | QUIET_MLFLOW | {"OMP_NUM_THREADS": "1"},
            process_group=0,  # It outlives a Ctrl-C by the moment it needs to close the record.
        )

    def follow(self, run: RunFolder, uri: str) -> None:
        # Through the pipe, because a URI may hold a password and arguments are visible to all.
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            print(
                json.dumps({"run": str(run.path.absolute()), "uri": uri}),
                file=self._process.stdin,
                flush=True,
            )

    def finish(self) -> list[str]:
        """Wait for the last records to be sent. Gives the reasons why any were not."""
        try:
            output, _ = self._process.communicate(timeout=_FINISHING_SECONDS)
        except subprocess.TimeoutExpired:
            return [f"it did not finish in {_FINISHING_SECONDS} s"]
        finally:
            self._process.kill()
            self._process.wait()
        died = [f"its process ended with code {self._process.returncode}"] if self._process.returncode else []
        return output.splitlines() or died
