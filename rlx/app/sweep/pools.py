"""Where jobs run: in this machine's slots, or wherever another Hydra launcher puts them."""

import contextlib
import dataclasses
import functools
import json
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psutil
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, read_write

from rlx.app.compose import Composed, from_hydra, plain
from rlx.app.overrides import quoted
from rlx.app.sweep import worker
from rlx.app.sweep.jobs import Job
from rlx.core.errors import describe
from rlx.io.redaction import conceal, redact
from rlx.io.sweep_folder import SweepFolder

_POLL_SECONDS = 0.1
_TIMED_OUT_SECONDS = 5
_MEASURING_SECONDS = 60


class Lost(str):
    """The cause of a job's end, when that was none of its doing and it should start again."""


class Pool(Protocol):
    @property
    def free(self) -> int:
        """How many more jobs can start now."""

    def start(self, job: Job, composed: Composed) -> None: ...

    def wait(self) -> list[tuple[Job, str | None]]:
        """Wait a moment. Gives the jobs that have ended, each with the cause if its process went wrong."""

    def close(self) -> None:
        """Stop the jobs that are still running."""


def _cause(exit_code: int) -> str | None:
    if exit_code < 0:
        return f"killed by {signal.Signals(-exit_code).name}"
    return f"its process ended with exit code {exit_code}" if exit_code else None


def _kill_group(process: Any) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()


def _helpers() -> dict[int, Any]:
    """The processes that multiprocessing has started for this one, by id. No public call ends them."""
    server: Any = multiprocessing.forkserver._forkserver
    tracker: Any = multiprocessing.resource_tracker._resource_tracker
    return {pid: each for pid, each in ((server._forkserver_pid, server), (tracker._pid, tracker)) if pid}


class Nursery:
    """Forks jobs from one process that has done the slow imports."""

    def __init__(self) -> None:
        self._found_running = set(_helpers())
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["rlx.app.sweep.warm"])
        # A fork must find no thread pool and no CUDA context. Its imports must not come from this folder.
        safe = {"OMP_NUM_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "PYTHONSAFEPATH": "1"}
        with env_override(safe):
            multiprocessing.forkserver.ensure_running()

    def fork(self, target: Any, *arguments: Any) -> Any:
        process = self.context.Process(target=target, args=arguments)
        process.start()
        return process

    def measure(self, configs: list[dict[str, Any]]) -> tuple[int, list[dict[str, Any]]]:
        """The number of GPUs, and what `worker.measure` finds: nothing from a config that crashes it on."""
        ours, theirs = self.context.Pipe()
        process = self.fork(worker.measure, configs, dict(os.environ), theirs)
        theirs.close()
        found: list[Any] = []
        try:
            with contextlib.suppress(EOFError):
                while len(found) <= len(configs) and ours.poll(_MEASURING_SECONDS):
                    found.append(ours.recv())
        finally:
            _kill_group(process)
        return (found or [0])[0], (found[1:] + [{}] * len(configs))[: len(configs)]

    def close(self) -> None:
        # Left alone, multiprocessing's helpers would outlive the command while torch shuts down.
        for pid, helper in _helpers().items():
            if pid not in self._found_running:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    helper._stop()  # So that the next nursery starts another.


@dataclass
class _Running:
    job: Job
    process: Any
    gpu: str | None
    seconds: float = 0.0
    timed_out: bool = False


class SlotPool:
    def __init__(
        self,
        nursery: Nursery,
        slots: list[str | None],
        threads: int,
        timeout: float | None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self.nursery, self.threads, self.timeout, self.environment = nursery, threads, timeout, environment
        self._free = list(slots)
        self._running: list[_Running] = []
        self._checked_at = time.monotonic()

    @property
    def free(self) -> int:
        return len(self._free)

    def start(self, job: Job, composed: Composed) -> None:
        gpu = min(self._free, key=lambda gpu: sum(running.gpu == gpu for running in self._running))
        self._free.remove(gpu)
        environment = {**self.environment, "OMP_NUM_THREADS": str(self.threads)}
        environment |= {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        job.slot = "" if gpu is None else f"GPU {gpu}"
        self._running.append(
            _Running(job, self.nursery.fork(worker.work_in_slot, composed, environment), gpu)
        )

    def _enforce_timeout(self, timeout: float) -> None:
        passed, self._checked_at = time.monotonic() - self._checked_at, time.monotonic()
        for running in self._running:
            compiling = running.job.summary().get("compiled", False) is None
            running.seconds += 0 if compiling and not running.timed_out else min(passed, 1.0)
            if running.seconds > timeout + _TIMED_OUT_SECONDS:
                running.process.kill()
            elif running.seconds > timeout and not running.timed_out:
                running.timed_out = True
                running.process.terminate()

    def wait(self) -> list[tuple[Job, str | None]]:
        multiprocessing.connection.wait(
            [running.process.sentinel for running in self._running], _POLL_SECONDS
        )
        if self.timeout:
            self._enforce_timeout(self.timeout)
        ended = []
        for running in [running for running in self._running if running.process.exitcode is not None]:
            cause = (
                f"timed out after {self.timeout:g} s"
                if running.timed_out
                else _cause(running.process.exitcode)
            )
            _kill_group(running.process)
            running.process.close()
            self._running.remove(running)
            self._free.append(running.gpu)
            ended.append((running.job, cause))
        return ended

    def close(self) -> None:
        try:
            for running in self._running:
                running.process.terminate()
            deadline = time.monotonic() + worker.CHECKPOINT_SECONDS
            for running in self._running:
                running.process.join(max(0.0, deadline - time.monotonic()))
        finally:
            for running in self._running:
                _kill_group(running.process)


def _launched(working_directory: str, config: DictConfig) -> None:
    """A job under another launcher. It gets a process of its own, so that its death harms no other job."""
    composed = from_hydra(config)
    run = Path(working_directory, composed.config["run_dir"])
    command = [sys.executable, "-P", "-m", "rlx.app.sweep.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, cwd=working_directory) as process:
        print(json.dumps(dataclasses.asdict(composed)), file=process.stdin, flush=True)
        cause = _cause(process.wait())
    sweep = SweepFolder(run.parent.parent)
    sweep.note_error(run.name, sweep.job(run.name)["error"] or cause)


class LauncherPool:
    """Hydra's launchers take a batch and block, so one runs in a thread while the driver watches the disk."""

    def __init__(self, context: HydraContext, master: DictConfig, sweep: SweepFolder, batch: int) -> None:
        place = str(sweep.path.absolute())
        with read_write(master.hydra):
            master.hydra.sweep.dir = place
            master.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted(place)}")
            master.hydra.overrides.task, master.hydra.job.override_dirname = [], ""
        # Some launchers store their config on disk. Jobs read secrets again, and need no tracking password.
        master.tracking.uri = None
        master.merge_with(conceal({key: v for key, v in plain(master, False).items() if key != "hydra"}))
        HydraConfig.instance().set_config(master)
        task = functools.partial(_launched, str(Path.cwd()))
        self.launcher = Plugins.instance().instantiate_launcher(context, task, master)
        self.batch = batch
        self._jobs: list[Job] = []
        self._launched = 0
        self._thread: threading.Thread | None = None
        self._failure = "its launcher did not run it to the end"

    @property
    def free(self) -> int:
        return 0 if self._thread else self.batch - len(self._jobs)

    def start(self, job: Job, composed: Composed) -> None:
        self._jobs.append(job)

    def _overrides(self) -> Iterator[list[str]]:
        for job in self._jobs:
            own = [redact(line) if "tracking.uri=" in line else line for line in job.overrides]
            yield conceal([*own, *(f"{key}={quoted(job.config[key])}" for key in ("run_dir", "name"))])

    def _launch(self, overrides: list[list[str]]) -> None:
        try:
            for result in self.launcher.launch(overrides, initial_job_idx=self._launched):
                result.return_value  # noqa: B018  (it raises the job's exception)
        except Exception as error:
            self._failure = f"unfinished when the launcher gave up: {describe(error).splitlines()[0]}"
        self._launched += len(overrides)

    def wait(self) -> list[tuple[Job, str | None]]:
        if self._thread is None and self._jobs:
            self._thread = threading.Thread(target=self._launch, args=(list(self._overrides()),), daemon=True)
            self._thread.start()
        time.sleep(5 * _POLL_SECONDS)
        if self._thread and self._thread.is_alive():
            ended = [job for job in self._jobs[:-1] if job.summary()["status"] == "finished"]
        else:
            # A launcher may give up at its first failure while other jobs still run.
            ended = [job for job in self._jobs if not job.folder.in_use()]
            self._thread = self._thread if len(ended) < len(self._jobs) else None
        self._jobs = [job for job in self._jobs if job not in ended]
        return [(job, self._failure) for job in ended]

    def close(self) -> None:
        """Stop the jobs on this machine. A cluster's are its scheduler's to cancel."""
        jobs = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "rlx.app.sweep.worker" in child.cmdline():
                    child.terminate()
                    jobs.append(child)
        psutil.wait_procs(jobs, worker.CHECKPOINT_SECONDS)
