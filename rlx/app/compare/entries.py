"""Reading the runs that are to be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.app.plan import Defaults
from rlx.core.errors import InputError
from rlx.core.spaces import MASK
from rlx.io.flat import flatten
from rlx.io.run_folder import RunFolder, runs_under
from rlx.io.sweep_folder import SweepFolder, sweeps_under


@dataclass(frozen=True)
class Entry:
    """A run, or a sweep's job that never got as far as a run folder."""

    folder: RunFolder
    settings: dict[str, Any]
    status: str
    """finished, failed, pruned or unfinished."""
    started: str
    means: dict[str, float]
    code: dict[str, str]
    """The hashes of the user's files and of the dataset."""
    swept: dict[str, str]
    masked: bool | None = None
    """Whether the policy takes an action mask, if that is known."""


def of_run(folder: RunFolder, defaults: Defaults) -> Entry:
    summary = folder.summary()
    status = summary["status"] if summary["status"] in ("finished", "failed", "pruned") else "unfinished"
    means = summary["eval_means"] if status == "finished" else {}
    settings = flatten(defaults.added_to(folder.config()))
    code = summary["code"] | ({settings["dataset"]: summary["dataset"]} if summary.get("dataset") else {})
    code |= summary.get("files", {})
    masked = MASK in summary["spaces"]["observations"] if "spaces" in summary else None
    return Entry(folder, settings, status, summary["started"], means, code, summary.get("swept", {}), masked)


def of_job(sweep: SweepFolder, key: str, defaults: Defaults) -> Entry:
    folder = RunFolder(sweep.runs / key)
    if folder.summary_file.exists():
        return of_run(folder, defaults)
    job = sweep.job(key)
    status = "failed" if job["error"] else "pruned" if job.get("pruned") else "unfinished"
    return Entry(folder, flatten(defaults.added_to(job["config"])), status, "", {}, {}, job["swept"])


def find(names: Sequence[str]) -> tuple[list[Path], list[SweepFolder]]:
    """The runs and sweeps that are named, or that lie under the folders that are."""
    runs: dict[Path, Path] = {}
    sweeps: dict[Path, SweepFolder] = {}
    for name in names:
        path = Path(name).expanduser()
        found = list(runs_under(path)) if path.is_dir() else [RunFolder.find(name).path]
        inside = sweeps_under(path, found) if path.is_dir() else []
        if not found and not inside:
            raise InputError(f"There is no run or sweep in {path}.")
        runs |= {run.resolve(): run for run in found}
        sweeps |= {sweep.path.resolve(): sweep for sweep in inside}
    return list(runs.values()), list(sweeps.values())


def read(runs: list[Path], sweeps: list[SweepFolder]) -> list[Entry]:
    defaults = Defaults()
    unstarted = [
        of_job(sweep, key, defaults)
        for sweep in sweeps
        for key in sweep.job_keys()
        if not RunFolder(sweep.runs / key).summary_file.exists()
    ]
    return [of_run(RunFolder(run), defaults) for run in runs] + unstarted
