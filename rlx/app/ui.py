"""`rlx ui`: MLflow's own UI, on loopback."""

import contextlib
import http.client
import os
import socket
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlencode

import psutil

from rlx.app.display import Display, log
from rlx.core.errors import InputError, RunError
from rlx.io import tracking
from rlx.io.redaction import redact
from rlx.io.run_folder import OUTPUTS

_HOST = "127.0.0.1"
_STARTING_SECONDS = 180


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else range(5000, 5100):
        with contextlib.suppress(OSError), socket.create_server((_HOST, port)):
            return port
    raise InputError(f"Port {wanted or 5000} is in use. Choose another with --port.")


_NEWEST_RUN = """
    SELECT experiment_id, value FROM runs
    LEFT JOIN tags ON tags.run_uuid = runs.run_uuid AND key = 'mlflow.parentRunId'
    WHERE lifecycle_stage = 'active' ORDER BY start_time DESC
"""


def _charts_path(database: Path | None) -> str:
    """The comparison charts of the newest run's experiment, or of its sweep if it is in one."""
    query = {"workflowType": "machine_learning"}  # MLflow would open in its GenAI mode.
    newest = None
    if database:
        with contextlib.closing(sqlite3.connect(database)) as connection:
            newest = connection.execute(_NEWEST_RUN).fetchone()
    if newest is None:
        return f"/#/experiments?{urlencode(query)}"
    experiment, sweep = newest
    query["compareRunsMode"] = "CHART"
    if sweep:
        # In its usual order MLflow folds children under their parent, and charts none of them.
        query |= {
            "searchFilter": f"tags.`mlflow.parentRunId` = '{sweep}'",
            "orderByKey": "tags.`mlflow.runName`",
        }
    return f"/#/experiments/{experiment}/runs?{urlencode(query, quote_via=quote)}"


def _answers(port: int) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(_HOST, port, 2)) as link:
        link.request("GET", "/health")
        return link.getresponse().status == 200
    return False


def _stop(server: psutil.Popen) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [server, *server.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        for process in psutil.wait_procs(family, timeout=5)[1]:
            process.kill()


def serve(uri: str | None, port: int | None, display: Display) -> None:
    uri = tracking.choose_uri(uri)
    if uri.startswith(("http:", "https:")):
        log.info(
            "Runs go to a server, which has its own UI:\n%s%s", redact(uri).rstrip("/"), _charts_path(None)
        )
        return
    database = tracking.database_file(uri)
    if database and not database.exists():
        raise InputError(f"There is no MLflow database at {database}. Run `rlx train` here first.")
    if database:
        tracking.follow_move(database)
    port = _free_port(port)
    environment = os.environ | tracking.QUIET_MLFLOW
    environment |= {
        "MLFLOW_BACKEND_STORE_URI": uri,  # Not an argument, since it may hold a password.
        "MLFLOW_ARTIFACTS_DESTINATION": tracking.artifacts_uri(database or OUTPUTS / tracking.DATABASE),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": str(Path(sys.executable).parent),  # MLflow contacts Docker if it finds it.
    }
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    display.phase("Starting MLflow's UI")
    with tempfile.TemporaryFile("w+") as output:
        server = psutil.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
        try:
            deadline = time.monotonic() + _STARTING_SECONDS
            while server.poll() is None and time.monotonic() < deadline:
                if _answers(port):
                    display.clear()
                    log.info("http://%s:%d%s\nCtrl-C stops it.", _HOST, port, _charts_path(database))
                    server.wait()
                time.sleep(0.2)
            output.seek(0)
            raise RunError(f"MLflow's UI is not running:\n{redact(output.read()[-2000:])}")
        finally:
            _stop(server)
