"""What runs on a Ray node: a slot that takes one job after another, in a working directory of its own."""

import dataclasses
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.app.compose import Composed
from rlx.app.sweep import inputs
from rlx.app.sweep.jobs import Job
from rlx.app.sweep.pools import Nursery, SlotPool
from rlx.app.sweep.transfer import Batch, Receiver, Sender, job_files
from rlx.core import cluster
from rlx.io import own_code
from rlx.io.run_folder import RunFolder, runs_under
from rlx.io.sweep_folder import SweepFolder

# A job with source=ray needs these to join the cluster. Ray's other variables describe this worker.
_KEPT = ("RAY_AUTH_", "RAY_USE_TLS", "RAY_TLS_", "RAY_TMPDIR")


@dataclass(frozen=True)
class Report:
    batch: Batch
    """The job's files, by their paths within the sweep."""
    trusted: list[str]
    """The hashes of the user's files that have run here."""
    ended: bool
    cause: str | None


def sweep_up(folder: Path) -> None:
    """Remove a slot's folder once the slot has gone, which Ray may bring about without notice."""
    os.setsid()
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    while any(RunFolder(path).in_use() for path in runs_under(folder)):
        time.sleep(0.2)
    shutil.rmtree(folder, ignore_errors=True)


class Slot:
    """A Ray actor. Its jobs get the isolation of the local launcher's, because they run in its pool."""

    def __init__(self, code: dict[str, bytes], has_gpu: bool, threads: int, timeout: float | None) -> None:
        self._code = code
        self._folder = Path(tempfile.mkdtemp(prefix="rlx-", dir=cluster.temporary_folder()))
        # The user's files must be found in the job's working directory, as they are on the driver.
        others = str(Path.cwd()), str(cluster.sent_folder())
        sys.path[:] = [entry for entry in sys.path if entry not in others]
        (work := self._folder / "work").mkdir()
        os.chdir(work)
        os.environ["RLX_DATA_DIR"] = str(self._folder / "data")
        tempfile.tempdir = str(self._folder)  # For the nursery's socket.
        vars(sys.modules["__main__"]).pop("__file__", None)  # Or else each job would import Ray's worker.
        self._nursery = Nursery()
        self._nursery.fork(sweep_up, self._folder)
        # Without the variable, a job that was given no GPU would see them all.
        self._gpu = os.environ["CUDA_VISIBLE_DEVICES"] if has_gpu else ""
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_KEPT) or not name.startswith(("RAY_", "__RAY_"))
        }
        environment["MINARI_DATASETS_PATH"] = str(work / inputs.DATASETS)
        self._pool = SlotPool(self._nursery, [self._gpu], threads, timeout, environment)
        self._receiver = Receiver(work, self._folder / "incoming")

    def place(self) -> str:
        return socket.gethostname() + f" GPU {self._gpu}" * bool(self._gpu)

    def receive(self, batch: Batch) -> None:
        self._receiver.take(batch)

    def start(self, composed: Composed, swept: dict[str, str], trusted: list[str]) -> None:
        """Start the job whose files have been received."""
        for name, content in self._code.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        for digest in trusted:
            own_code.trust_hash(digest)
        folder = RunFolder(Path(composed.config["run_dir"]))
        self._job = Job(folder.path.name, folder, composed.config, [], swept)
        self._sweep = SweepFolder(folder.path.parent.parent)
        self._sweep.runs.mkdir(parents=True, exist_ok=True)
        self._sweep.write_job(self._job.key, {"swept": swept, "error": None})
        self._sender = Sender()
        self._sender.assume(job_files(self._sweep, self._job.key))
        self._batches: Iterator[Batch] | None = None
        self._ended: list[tuple[Job, str | None]] = []
        self._pool.start(self._job, composed)

    def poll(self, prune: bool, stop: bool, notes: dict[str, Any]) -> Report:
        """The next batch of what the job has written. `notes` are added to its summary."""
        job = self._job
        if prune:
            job.folder.ask_to_prune()
        if self._batches is None:
            if stop:
                self._pool.close()
            self._ended = self._pool.wait()
            summary = job.summary()
            if summary["status"] and any(summary.get(key) != value for key, value in notes.items()):
                job.folder.update_summary(**notes)
            self._batches = self._sender.snapshot(lambda: job_files(self._sweep, job.key))
        report = Report(next(self._batches), own_code.trusted_hashes(), False, None)
        if report.batch.last:
            self._batches = None
            for _, cause in self._ended:
                cause = self._sweep.job(job.key)["error"] or cause
                report = dataclasses.replace(report, ended=True, cause=cause)
                shutil.rmtree(job.folder.path, ignore_errors=True)
        return report
