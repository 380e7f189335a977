"""The process that keeps a local Ray. It ends Ray and removes its folder when its input closes.

Being apart from rlx, it does so even if rlx is killed. `cluster.connected` starts it.
"""

import contextlib
import json
import logging
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

import psutil

_GUARDS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this puts every listener on loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",  # No URL, for its report that the statistics are off.
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the whole working directory.
}
_LONGEST_TEMPORARY = 24
"""Ray's sockets lie deep inside its folder, and a socket's path has at most 103 bytes."""


def _end_descendants() -> None:
    """Ray has nothing worth saving, and asking it to stop takes seconds."""
    keepers = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if __file__ in process.cmdline():  # That of a job with a Ray of its own has a folder to remove.
                process.send_signal(signal.SIGINT)
                keepers.append(process)
    psutil.wait_procs(keepers, 5)
    while found := [*psutil.Process().children(recursive=True), *_rest_of_session()]:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(psutil.Process().children(), 5)


def _rest_of_session() -> list[psutil.Process]:
    """A worker whose parent has died is no longer a descendant."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == os.getpid() != process.pid and process.status() != "zombie":
                found.append(process)
    return found


def _start(folder: Path, cpus: int, gpus: int | None) -> str:
    # Unless it finds this file in its home, Ray asks the cloud's metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(_GUARDS, HOME=str(folder), RLX_RAY_FOLDER=str(folder), RAY_enable_worker_prestart="0")
    import ray

    ray.init(
        "local",
        num_cpus=cpus,
        num_gpus=gpus,
        resources={"TPU": 0},  # Ray would ask a metadata address about any that it found.
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
        _temp_dir=str(folder),
    )
    return ray.get_runtime_context().gcs_address


def main() -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    parent = tempfile.gettempdir()
    short = len(os.fsencode(parent)) <= _LONGEST_TEMPORARY
    closed = threading.Event()

    def watch() -> None:
        os.read(0, 1)
        closed.set()
        os.kill(os.getpid(), signal.SIGINT)

    def interrupt(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    folder = tempfile.TemporaryDirectory(
        prefix="rlx-ray-", dir=parent if short else "/tmp", ignore_cleanup_errors=True
    )
    try:
        signal.signal(signal.SIGINT, interrupt)
        threading.Thread(target=watch, daemon=True).start()
        try:
            found = {"address": _start(Path(folder.name), *json.loads(sys.argv[1]))}
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {error}"}
        signal.signal(signal.SIGTERM, interrupt)
        print(json.dumps(found), file=answer, flush=True)
        closed.wait()
    finally:
        with contextlib.suppress(KeyboardInterrupt):
            interrupt()
        _end_descendants()
        folder.cleanup()
        os._exit(0)  # Ray's own exit handlers would wait for what is gone.


if __name__ == "__main__":
    main()
