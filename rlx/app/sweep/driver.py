"""Feeding jobs to a pool, and keeping the sweep's folder and MLflow record true."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from rlx.app.display import log
from rlx.app.sweep.board import Board
from rlx.app.sweep.jobs import Composer, Job
from rlx.app.sweep.pools import Lost, Pool
from rlx.io.redaction import redact


class Driver:
    def __init__(self, composer: Composer, pool: Pool, board: Board, follow: Callable[[Path], None]) -> None:
        self.composer, self.pool, self.board, self.follow = composer, pool, board, follow
        self.folder = composer.sweep
        self.jobs: dict[str, Job] = {}
        self.queue: deque[Job] = deque()
        self.running: list[Job] = []
        self._followed: set[Job] = set()

    @property
    def busy(self) -> bool:
        return bool(self.queue or self.running)

    @property
    def has_room(self) -> bool:
        return self.pool.free > len(self.queue)

    def submit(self, job: Job) -> Job:
        """Queue a job unless it has finished before. Gives the one job that stands for its config."""
        if job.key not in self.jobs:
            self.jobs[job.key] = job
            if job.summary()["status"] == "finished":
                job.read_result()
                if not job.summary()["mlflow_complete"]:
                    self.follow(job.folder.path)
            else:
                self.folder.write_job(
                    job.key, {"config": redact(job.config), "swept": job.swept, "error": None}
                )
                self.queue.append(job)
        return self.jobs[job.key]

    def prune(self, job: Job) -> None:
        if job in self.queue:
            self.queue.remove(job)
            job.status = "pruned"
            self.folder.write_job(job.key, self.folder.job(job.key) | {"pruned": True})
        elif job in self.running:
            job.folder.ask_to_prune()

    def step(self) -> None:
        """Start what can start, then wait a moment and take in what has ended."""
        while self.queue and self.pool.free:
            job = self.queue.popleft()
            job.status = "running"
            self.running.append(job)
            self.pool.start(job, self.composer.composed(job))
        ended = self.pool.wait()
        for job in self.running:
            job.read_progress()
            # A job that ends before its first evaluation is sent in one go.
            if job.evaluations and job not in self._followed and job.summary()["status"] == "running":
                self._followed.add(job)
                self.follow(job.folder.path)
        for job, cause in ended:
            self._end(job, cause)
        self.board.draw(self.running, self.jobs.values())

    def _end(self, job: Job, cause: str | None) -> None:
        self.running.remove(job)
        if isinstance(cause, Lost) and not job.read_result():
            return self._requeue(job, cause)
        job.folder.take_prune_request()
        if not job.read_result():
            job.status, job.error = "failed", self.folder.job(job.key)["error"] or cause
            self.folder.note_error(job.key, job.error)
            if job.folder.summary_file.exists() and not job.folder.in_use():
                job.folder.update_summary(status="failed", error=job.error)
        if job.folder.summary_file.exists():
            self.follow(job.folder.path)
        self.board.ended(job)

    def _requeue(self, job: Job, cause: str) -> None:
        log.warning("%s %s. It goes on from its last checkpoint.", job.label, cause)
        if job.summary()["status"]:
            job.folder.update_summary(status="interrupted")
        job.status = "queued"
        job.forget_progress()
        self._followed.discard(job)
        self.queue.appendleft(job)

    def finish(self) -> None:
        while self.busy:
            self.step()

    def stop(self) -> None:
        """End the jobs that are still running, each with a checkpoint if it can."""
        self.pool.close()
        for job in self.running:
            if job.folder.summary_file.exists():
                self.follow(job.folder.path)
