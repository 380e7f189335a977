"""What runs in a job's own process."""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from rlx.app import launch
from rlx.app.compose import Composed
from rlx.app.display import Display
from rlx.app.plan import check
from rlx.app.stored import Stored
from rlx.core.errors import InputError, describe
from rlx.io.own_code import use_working_directory
from rlx.io.redaction import declare, redact
from rlx.io.run_folder import RunFolder
from rlx.io.sweep_folder import SweepFolder

CHECKPOINT_SECONDS = 20
"""How long a job that is told to stop has to write its checkpoint."""


def _stop_with(parent_ended: Callable[[], object]) -> None:
    def watch() -> None:
        parent_ended()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(CHECKPOINT_SECONDS)
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()


def send_output_to(path: Path | str) -> None:
    with Path(path).open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _work(composed: Composed) -> int:
    """Start the job's run, or resume it. The driver alone writes to MLflow. Gives the exit code."""
    folder = RunFolder(Path(composed.config["run_dir"]))
    sweep, key = SweepFolder(folder.path.parent.parent), folder.path.name
    send_output_to(sweep.job_log(key))
    os.environ.update(composed.secrets)
    declare(composed.secrets)
    try:
        use_working_directory()
        if folder.summary_file.exists():
            launch.carry_on(Stored(folder, folder.summary(), composed.config, []), track=False)
        else:
            if folder.config_file.exists():  # Killed while its folder was being made.
                shutil.rmtree(folder.path)
            launch.train(composed, {"swept": sweep.job(key)["swept"]}, track=False)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"Error: {redact(describe(error))}", file=sys.stderr)
        sweep.note_error(key, redact(describe(error)).partition("\n")[0])
        return 1
    return 0


def _become_a_job(environment: dict[str, str]) -> None:
    os.setpgid(0, 0)  # So that its own subprocesses can be ended with it.
    os.environ.clear()
    os.environ.update(environment)
    parent = multiprocessing.parent_process()
    assert parent is not None
    _stop_with(parent.join)


def work_in_slot(composed: Composed, environment: dict[str, str]) -> None:
    _become_a_job(environment)
    sys.exit(_work(composed))


def measure(configs: list[dict[str, Any]], environment: dict[str, str], pipe: Connection) -> None:
    """Build each config without training, and send what it needs and reads, or its refusal."""
    _become_a_job(environment)
    send_output_to(os.devnull)
    use_working_directory()
    import torch

    from rlx.app.provenance import git_commit
    from rlx.app.training import build
    from rlx.engine.hardware import wants_gpu

    pipe.send(torch.cuda.device_count())
    commit = git_commit()
    for config in configs:
        found: dict[str, Any] = {}
        with contextlib.suppress(Exception):  # The job itself will report it.
            try:
                plan = check(config | {"device": "cpu", "compile": False})
                with (
                    Display.open("error") as display,
                    plan.env.build() as env,
                    build(plan, env, display) as built,
                ):
                    found = {"bytes": built.disk_bytes(), "gpu": wants_gpu(config["device"], built.work)}
                    found |= {"code": list(built.code), "files": list(env.files)}
            except InputError as error:
                found = {"refusal": str(error)}
        pipe.send(found | {"commit": commit})


if __name__ == "__main__":
    # Under another Hydra launcher: the job comes on the first line, and the input ends if the launcher dies.
    given = Composed(**json.loads(sys.stdin.readline()))
    _stop_with(lambda: os.read(0, 1))
    sys.exit(_work(given))
