"""Running a sweep's jobs on a Ray cluster. Each slot is an actor, with a thread here that feeds it."""

import contextlib
import functools
import json
import queue
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rlx.app.compose import Composed
from rlx.app.display import log
from rlx.app.sweep import inputs, worker
from rlx.app.sweep.jobs import Job
from rlx.app.sweep.node import Report, Slot
from rlx.app.sweep.pools import Lost
from rlx.app.sweep.ray_slots import Appetite, RayConfig, room
from rlx.app.sweep.transfer import Receiver, Sender, job_files
from rlx.core.errors import InputError, RunError, describe
from rlx.io import own_code
from rlx.io.redaction import redact, secrets_in
from rlx.io.secret_settings import stored_tracking
from rlx.io.sweep_folder import SweepFolder

_POLL_SECONDS = 0.25
_IDLE_SECONDS = 10
"""How long a slot with no job keeps its GPU from the cluster's other users."""
_PATIENCE_SECONDS = 60
_MLFLOW_KEYS = ("mlflow_run_id", "mlflow_run_ids")
_MISSING_FILE = " If a job reads a file of yours, add it to hydra.launcher.files."


def _last_line(error: Exception) -> str:
    return redact(str(error).strip().rpartition("\n")[2])


class RayPool:
    def __init__(
        self,
        config: RayConfig,
        sweep: SweepFolder,
        needs: inputs.Inputs,
        appetite: Appetite,
        commit: str | None,
    ) -> None:
        """Refuses what cannot run, and writes nothing."""
        import ray

        self._ray, self._config, self._sweep, self._inputs, self._commit = ray, config, sweep, needs, commit
        nodes = self._nodes()
        any_gpu = any(node["Resources"].get("GPU") for node in nodes)
        self._actor_cpus = appetite.actor_cpus
        self._gpus = appetite.gpus * any_gpu if config.gpus_per_job == "auto" else config.gpus_per_job
        self._measure_room()
        # With `jobs`, a cluster that grows on demand is asked for what it does not have yet.
        if not self._room and not (config.jobs and config.address):
            most = {kind: max(node["Resources"].get(kind, 0) for node in nodes) for kind in ("CPU", "GPU")}
            raise InputError(
                f"No node has room for a job of {config.cpus_per_job:g} CPU and {self._gpus:g} GPU. "
                f"The most on a node are {most['CPU']:g} and {most['GPU']:g}. "
                "Lower hydra.launcher.cpus_per_job or hydra.launcher.gpus_per_job."
            )
        if config.address and needs.expected:
            self._check_files(nodes)
        # The paths in a job's config and log stay the driver's, if they can.
        self._there = sweep.path if inputs.travels(sweep.path) else Path("outputs", "sweep")
        self._waiting: queue.SimpleQueue[tuple[Job, Composed]] = queue.SimpleQueue()
        self._ended: queue.SimpleQueue[tuple[Job, str | None]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._active = self._failed_starts = 0
        self._losses: dict[Job, int] = {}
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._placed_at = time.monotonic()

    def announce(self, count: int) -> None:
        nodes = len(self._nodes())
        log.info(
            "%d at a time on %d Ray node%s, each with %g CPU and %g GPU.",
            *(min(self.free, max(count, 1)), nodes, "s" * (nodes > 1), self._config.cpus_per_job, self._gpus),
        )

    def _nodes(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def _measure_room(self) -> None:
        resources = [node["Resources"] for node in self._nodes()]
        self._room = room(resources, self._config.cpus_per_job, self._gpus)
        if self._actor_cpus:  # Jobs that filled the cluster would wait for their actors forever.
            cpus = sum(each.get("CPU", 0) for each in resources)
            self._room = min(self._room, max(1, int(cpus // (self._config.cpus_per_job + self._actor_cpus))))
        self._measured_at = time.monotonic()

    def _check_files(self, nodes: list[dict[str, Any]]) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        look = self._ray.remote(num_cpus=0)(inputs.differing)
        answers = {
            node["NodeManagerAddress"]: look.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(self._inputs.expected)
            for node in nodes
            if room([node["Resources"]], self._config.cpus_per_job, self._gpus)
        }
        for address, answer in answers.items():
            try:
                differing = self._ray.get(answer)
            except self._ray.exceptions.RayError as error:
                raise RunError(f"The node {address} cannot run rlx: {_last_line(error)}") from error
            if differing:
                raise InputError(
                    f"The jobs read {differing[0]}, which is missing or different on the node {address}. "
                    "Put it on every node, or under the working directory and name it by its relative path, "
                    "and it is sent."
                )

    @property
    def free(self) -> int:
        return max(0, (self._config.jobs or max(self._room, 1)) - self._active)

    def start(self, job: Job, composed: Composed) -> None:
        self._active += 1
        job.slot = "waiting"
        self._waiting.put((job, composed))

    def wait(self) -> list[tuple[Job, str | None]]:
        if self._failure:
            raise self._failure
        now = time.monotonic()
        if now - self._measured_at > 1:
            self._measure_room()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        while len(self._threads) < self._active:
            self._threads.append(threading.Thread(target=self._serve, daemon=True))
            self._threads[-1].start()
        if self._waiting.qsize() < self._active or not self._active:
            self._placed_at = now
        elif now - self._placed_at > _PATIENCE_SECONDS:
            self._placed_at = now
            log.warning("No job is running: the cluster has had no room for one for a minute.")
        ended = []
        with contextlib.suppress(queue.Empty):
            ended.append(self._ended.get(timeout=0.1))
            while True:
                ended.append(self._ended.get_nowait())
        self._active -= len(ended)
        return ended

    def close(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + worker.CHECKPOINT_SECONDS + _PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _serve(self) -> None:
        """One slot's life."""
        ray, config = self._ray, self._config
        try:
            actor = ray.remote(num_cpus=config.cpus_per_job, num_gpus=self._gpus)(Slot)
            threads = max(1, int(config.cpus_per_job))
            slot = actor.remote(self._inputs.code, bool(self._gpus), threads, config.timeout)
            try:
                if (place := self._await_place(slot)) is not None:
                    self._feed(slot, place)
            finally:
                ray.kill(slot)
        except Exception as error:
            self._failure = error

    def _await_place(self, slot: Any) -> str | None:
        """Where Ray has put the slot, unless it is not needed any more or has died."""
        answer, deadline = slot.place.remote(), time.monotonic() + _IDLE_SECONDS
        while not self._ray.wait([answer], timeout=_POLL_SECONDS)[0]:
            if self._stopping.is_set() or (self._waiting.empty() and time.monotonic() > deadline):
                return None
        try:
            place = self._ray.get(answer)
        except self._ray.exceptions.RayError as error:
            # Its node may have died just then, and with it the other slots that were starting there.
            self._failed_starts += 1
            if self._failed_starts > self._config.retries + len(self._threads):
                raise RunError(f"Ray cannot start rlx on a node: {_last_line(error)}") from error
            return None
        self._failed_starts = 0
        return place

    def _jobs(self) -> Iterator[tuple[Job, Composed]]:
        deadline = time.monotonic() + _IDLE_SECONDS
        while not self._stopping.is_set() and time.monotonic() < deadline:
            try:
                found = self._waiting.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            yield found
            deadline = time.monotonic() + _IDLE_SECONDS

    def _feed(self, slot: Any, place: str) -> None:
        sender = Sender()
        for job, composed in self._jobs():
            job.slot = place
            try:
                with job.folder.owned():
                    self._send(slot, sender, job, composed)
                    cause = self._follow(slot, job)
            except self._ray.exceptions.RayTaskError as error:  # Such as a full disk there.
                self._ended.put((job, f"on {place}: {describe(error.cause)}"))
                return
            except self._ray.exceptions.RayError:
                self._losses[job] = losses = self._losses.get(job, 0) + 1
                cause = f"lost its slot on {place}" + f", {losses} times in all" * (losses > 1)
                self._ended.put((job, Lost(cause) if losses <= self._config.retries else cause))
                return
            except InputError as error:
                cause = str(error)
            self._ended.put((job, cause))

    def _send(self, slot: Any, sender: Sender, job: Job, composed: Composed) -> None:
        if not job.folder.summary_file.exists():  # What is there arrived in part, and holds no training.
            for path in set(job.folder.path.iterdir()) - {job.folder.path / ".locks"}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        own = {
            (self._there / name).as_posix(): path for name, path in job_files(self._sweep, job.key).items()
        }
        for batch in sender.update(self._inputs.sent(job.config) | own):
            self._ray.get(slot.receive.remote(batch))
        # A tracking password stays here, where MLflow is written.
        config = composed.config | {"tracking": stored_tracking(composed.config["tracking"])}
        config["run_dir"] = str(self._there / job.folder.path.relative_to(self._sweep.path))
        trusted = self._inputs.trusted(job.config, own.values())
        sent = Composed(config, redact(composed.record), secrets_in(config | {"tracking": None}))
        self._ray.get(slot.start.remote(sent, job.swept, trusted))

    def _follow(self, slot: Any, job: Job) -> str | None:
        """Bring the job's files here as they grow, until it ends. Gives the cause if it failed."""
        folder, sweep = job.folder, self._sweep
        readers = {folder.config_file: self._take_config, folder.summary_file: self._take_summary}
        receiver = Receiver(
            sweep.path,
            folder.path / ".locks" / "incoming",
            {p.relative_to(sweep.path).as_posix(): functools.partial(f, job) for p, f in readers.items()},
        )
        trusted: set[str] = set()
        while True:
            asked = folder.take_prune_request(), self._stopping.is_set(), self._mlflow_ids(job)
            report: Report = self._ray.get(slot.poll.remote(*asked))
            for digest in set(report.trusted) - trusted:
                own_code.trust_hash(digest)
                trusted.add(digest)
            receiver.take(report.batch)
            if report.ended:
                return report.cause and report.cause + _MISSING_FILE * ("No such file" in report.cause)
            if report.batch.last:
                self._stopping.wait(_POLL_SECONDS)

    @staticmethod
    def _mlflow_ids(job: Job) -> dict[str, Any]:
        return {key: value for key, value in job.summary().items() if key in _MLFLOW_KEYS}

    @staticmethod
    def _take_config(job: Job, content: bytes) -> None:
        job.folder.write_config(yaml.load(content, yaml.CSafeLoader) | {"run_dir": job.config["run_dir"]})

    def _take_summary(self, job: Job, content: bytes) -> None:
        # The MLflow mirror writes to this copy, and only the driver is in the user's repository.
        here = (*_MLFLOW_KEYS, "git_commit") if job.folder.summary_file.exists() else ()
        theirs = json.loads(content) | {"git_commit": self._commit}
        job.folder.update_summary(**{key: value for key, value in theirs.items() if key not in here})
