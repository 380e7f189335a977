"""One `rlx sweep`, from its overrides to its answer."""

import contextlib
import dataclasses
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.types import HydraContext
from omegaconf import DictConfig

from rlx.app import overrides
from rlx.app.compare import analysis, entries, html, tables
from rlx.app.compose import plain
from rlx.app.display import Display, log
from rlx.app.plan import Defaults, checked
from rlx.app.sweep.board import Board
from rlx.app.sweep.driver import Driver
from rlx.app.sweep.inputs import Inputs, listed_files
from rlx.app.sweep.jobs import MAX_JOBS, Composer, Job, short_hash
from rlx.app.sweep.pools import LauncherPool, Nursery, Pool, SlotPool
from rlx.app.sweep.ray_pool import RayPool
from rlx.app.sweep.ray_slots import Appetite, RayConfig
from rlx.app.sweep.slots import SlotsConfig, make_slots, named_gpus
from rlx.core.cores import usable_cores
from rlx.core.errors import InputError, RunError
from rlx.io import own_code, run_folder, tracking
from rlx.io.flat import flatten
from rlx.io.redaction import redact
from rlx.io.secret_settings import stored_tracking
from rlx.io.sweep_folder import SweepFolder

if TYPE_CHECKING:
    from rlx.app.sweep.search import Search


def _folder(master: DictConfig, sweep_id: str) -> SweepFolder:
    given = master.sweep_dir or (master.hydra.sweep.dir if master.hydra.sweep.dir != "." else None)
    folder = SweepFolder(Path(str(given)).expanduser()) if given else SweepFolder.default(sweep_id)
    if not folder.summary_file.exists() and not run_folder.is_unused(folder.path):
        raise InputError(
            f"{folder.path} is neither a sweep's folder nor an empty one. Choose another sweep_dir."
        )
    return folder


def _architecture(job: Job) -> str:
    """The same for jobs that differ only in numbers that change no size."""
    sizes = {key: value for key, value in flatten(job.config).items() if not isinstance(value, float)}
    return short_hash(sizes | dict.fromkeys(("seed", "name", "run_dir", "eval.seed")))


def _check_disk(folder: SweepFolder, needed: float) -> None:
    free = shutil.disk_usage(
        next(p for p in (folder.path, *folder.path.absolute().parents) if p.exists())
    ).free
    if needed > free:
        raise InputError(
            f"The sweep needs about {needed / 1e9:,.1f} GB, and {folder.path} has {free / 1e9:,.1f} GB free. "
            "Lower checkpoint.keep, memory.capacity or the number of jobs, or choose another sweep_dir."
        )


@dataclasses.dataclass(frozen=True)
class _Survey:
    gpus: int = 0
    """On this machine."""
    measured: Sequence[dict[str, Any]] = ()
    """What `worker.measure` found for each architecture."""

    @property
    def wants_gpu(self) -> bool:
        return any(each.get("gpu", True) for each in self.measured)

    def union(self, key: str) -> set[Any]:
        return {item for each in self.measured for item in each.get(key, ())}


def _survey(nursery: Nursery, folder: SweepFolder, jobs: list[Job], count: int, local: bool) -> _Survey:
    """Refuse a sweep of `count` jobs like these if it cannot work."""
    kinds = {_architecture(job): job.config for job in jobs}
    gpus, measured = nursery.measure(list(kinds.values()))
    found = dict(zip(kinds, measured, strict=True))
    if local and all("refusal" in each for each in measured):
        raise InputError(measured[0]["refusal"])
    _check_disk(folder, count * sum(found[_architecture(job)].get("bytes", 0) for job in jobs) / len(jobs))
    return _Survey(gpus, measured)


def _ray_pool(config: RayConfig, folder: SweepFolder, jobs: list[Job], survey: _Survey) -> RayPool:
    configs = [job.config for job in jobs]
    named = [config.files] if isinstance(config.files, str) else config.files
    # Those beside a graph or a reward file, which no config names.
    helpers = sorted(path for path in survey.union("files") if path.suffix == ".py")
    inputs = Inputs(configs, survey.union("code"), [*listed_files(named), *helpers])
    return RayPool(
        config, folder, inputs, Appetite.of(configs, survey.wants_gpu), survey.measured[0].get("commit")
    )


def _slot_pool(nursery: Nursery, config: SlotsConfig, count: int, gpu_count: int) -> SlotPool:
    gpus = named_gpus(config)
    gpus = [str(index) for index in range(gpu_count)] if gpus is None else gpus
    if config.gpus is None and gpu_count == 0 and config.per_gpu == 1:  # The work is all on the cores.
        config = dataclasses.replace(config, jobs=config.jobs or usable_cores())
    slots = make_slots(config, gpus, usable_cores())[: max(count, 1)]
    threads = max(1, usable_cores() // len(slots))
    where = f"GPU {', '.join(gpus)}" if gpus else "the CPU"
    log.info(
        "%d at a time on %s, each with up to %d thread%s.", len(slots), where, threads, "s" * (threads > 1)
    )
    return SlotPool(nursery, slots, threads, config.timeout)


def _open(folder: SweepFolder, sweep_id: str, jobs: list[Job], given: list[str], name: str | None) -> None:
    settings = stored_tracking(jobs[0].config["tracking"])
    if len({job.config["tracking"]["experiment"] for job in jobs}) > 1:
        settings["experiment"] = "sweeps"  # MLflow nests runs only within one experiment.
    if not folder.summary_file.exists():
        started = datetime.now(UTC).isoformat()
        folder.update_summary(id=sweep_id, started=started, status="running", mlflow_run_id=None)
    name = redact(name) or f"sweep-{folder.summary()['id'][:6]}"
    folder.write_config({"name": name, "overrides": redact(" ".join(given)), "tracking": settings})
    folder.update_summary(status="running", mlflow_complete=False)
    folder.list_as_elsewhere()
    if settings["uri"]:
        own_code.trust(settings["uri"].encode())


@contextlib.contextmanager
def _mirrored(
    settings: dict[str, Any], folder: SweepFolder, display: Display
) -> Iterator[Callable[[Path], None]]:
    if not settings["enabled"]:
        yield lambda path: None
        return
    uri = tracking.choose_uri(settings["uri"], folder.path)
    # Not in the background: the jobs fill every core, and it would have all its work left at the end.
    with tracking.Tracker(display.phase, niceness=0) as tracker:
        yield lambda path: tracker.follow(path, uri)


def _conclude(driver: Driver, search: "Search | None", display: Display) -> None:
    folder, jobs = driver.folder, list(driver.jobs.values())
    shown = search.confirmed if search and search.confirmed else jobs
    folder.update_summary(importances=search.importances() if search else {})
    display.phase("Writing the report")
    defaults = Defaults()
    result = analysis.compare(
        [entries.of_job(folder, job.key, defaults) for job in shown], jobs[0].metric if jobs else "return"
    )
    html.write(result, folder.summary()["importances"], folder.report_file)
    display.clear()
    tables.show(result, display.screen)
    if search and search.winner:
        best = shlex.quote(f"experiment={folder.best_file}")
        display.screen.print(f"Best on fresh seeds: {search.winner.label}\nTo train it: rlx train {best}")
    display.screen.print(f"Report: {folder.report_file}\nSweep folder: {folder.path}")


def _failures(driver: Driver, search: "Search | None") -> str | None:
    failed = [job for job in driver.jobs.values() if job.status == "failed"]
    if not failed:
        return (
            "No trial finished on every seed, so there is no winner."
            if search and not search.winner
            else None
        )
    lines = [f"  {job.label}: {job.error}\n    log: {driver.folder.job_log(job.key)}" for job in failed]
    again = f"Run the same command with {shlex.quote(f'sweep_dir={driver.folder.path}')} to redo only those."
    return "\n".join([f"{len(failed)} of {len(driver.jobs)} jobs failed:", *lines, *[again] * (not search)])


def _list(jobs: list[Job], search: "Search | None") -> None:
    if search:
        print(f"{search.config.trials} trials, in {search.config.most_jobs} jobs at most, over")
        print("\n".join(f"  {key}: {distribution}" for key, distribution in search.space.items()))
        return
    for job in jobs:
        state = {None: "new", "finished": "finished"}.get(job.summary()["status"], "resume")
        print(f"{state:<8}  {job.label}")
    print(f"{len(jobs)} jobs")


def _launcher(master: DictConfig) -> SlotsConfig | RayConfig | None:
    """The settings of one of our own launchers."""
    if "_target_" in master.hydra.launcher:
        return None
    given = plain(master.hydra.launcher, True)
    if "gpus_per_job" in given:
        return checked(RayConfig, given, "hydra.launcher")
    named_gpus(slots := checked(SlotsConfig, given, "hydra.launcher"))
    return slots


def sweep(
    context: HydraContext, master: DictConfig, params: Sequence[str], arguments: Sequence[str], dry_run: bool
) -> None:
    sweep_id = run_folder.new_id()
    folder = _folder(master, sweep_id)
    launcher = _launcher(master)
    with contextlib.ExitStack() as stack:
        # A folder that is in use is refused at once, and a new one is not made until the jobs are checked.
        if owned := folder.summary_file.exists() and not dry_run:
            stack.enter_context(folder.owned())
        # First, so that it warms up while the jobs are composed.
        nursery = None if dry_run else stack.enter_context(contextlib.closing(Nursery()))
        lines = [*map(overrides.hydra_line, overrides.parse(params, sweeping=True)), *arguments]
        composer, search = Composer(context, master, lines, folder), None
        if "search" in master:
            from rlx.app.sweep.search import Search, SearchConfig

            search = Search(checked(SearchConfig, plain(master.search, True), "search"), composer)
        jobs = (
            search.examples
            if search
            else list({job.key: job for job in map(composer.job, composer.grid())}.values())
        )
        if nursery is None:
            return _list(jobs, search)

        display = stack.enter_context(Display.open(jobs[0].config["log_level"]))
        follow = stack.enter_context(_mirrored(jobs[0].config["tracking"], folder, display))
        waiting = jobs if search else [job for job in jobs if job.summary()["status"] != "finished"]
        count = max(search.config.most_jobs - len(folder.job_keys()), 1) if search else len(waiting)
        display.phase("Checking the jobs")
        on_ray = launcher if isinstance(launcher, RayConfig) and waiting else None
        if on_ray:
            stack.enter_context(on_ray.connected())
        local = launcher is not None and not (on_ray and on_ray.address)
        survey = _survey(nursery, folder, waiting, count, local) if waiting else _Survey()
        ray_pool = _ray_pool(on_ray, folder, waiting, survey) if on_ray else None
        if not owned:
            stack.enter_context(folder.owned())
        _open(folder, sweep_id, jobs, [line.removeprefix("++") for line in lines], _name(master))
        follow(folder.path)
        if not search:
            log.info("Jobs: %d to run, %d finished earlier.", count, len(jobs) - count)
        pool: Pool
        most = search.config.most_jobs if search else count
        if ray_pool:
            ray_pool.announce(most)
            pool = ray_pool
        elif isinstance(launcher, SlotsConfig):
            pool = _slot_pool(nursery, launcher, most, survey.gpus * survey.wants_gpu)
        elif launcher:  # Every job has finished, so Ray was not started.
            pool = SlotPool(nursery, [], 1, None)
        else:
            batch = search.config.batch * search.config.seeds if search else MAX_JOBS
            pool = LauncherPool(context, master, folder, batch)
        _drive(Driver(composer, pool, Board(display), follow), jobs, search, display)


def _name(master: DictConfig) -> str | None:
    """A name that differs from job to job names no sweep."""
    name = plain(master, resolve=False)["name"]
    return None if name is None or "${" in str(name) else str(name)


def _drive(driver: Driver, jobs: list[Job], search: "Search | None", display: Display) -> None:
    folder, status = driver.folder, "failed"
    try:
        if search:
            search.run(driver)
        else:
            for job in jobs:
                driver.submit(job)
            driver.finish()
        _conclude(driver, search, display)
        if failures := _failures(driver, search):
            raise RunError(failures)
        status = "finished"
    except KeyboardInterrupt:
        status = "interrupted"
        log.warning(
            "Stopping. To go on, run the same command with %s", shlex.quote(f"sweep_dir={folder.path}")
        )
        raise
    finally:
        try:
            driver.stop()
        finally:
            folder.update_summary(status=status)
            driver.follow(folder.path)
