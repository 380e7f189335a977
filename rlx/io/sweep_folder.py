"""A sweep's folder: its own record, a file and a log for each job, and the jobs' run folders."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from rlx.io.run_folder import OUTPUTS, RunFolder, write_atomically

SUMMARY = "sweep.json"


class SweepFolder(RunFolder):
    """It has a config, a summary and locks as a run does, which is how MLflow mirrors it as the parent."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.summary_file = path / SUMMARY
        self.jobs = path / "jobs"
        self.runs = path / "runs"
        self.study_file = path / "study.log"
        self.best_file = path / "best.yaml"

    @classmethod
    def default(cls, sweep_id: str) -> Self:
        return cls(OUTPUTS / "sweeps" / f"{datetime.now():%Y%m%d-%H%M%S}-{sweep_id[:6]}")

    @classmethod
    def around(cls, run: Path) -> Self | None:
        """The sweep that the run folder at `run` lies in."""
        sweep = cls(run.absolute().parent.parent)
        return sweep if run.absolute().parent.name == "runs" and sweep.summary_file.is_file() else None

    def job_file(self, key: str) -> Path:
        return self.jobs / f"{key}.json"

    def job_log(self, key: str) -> Path:
        return self.jobs / f"{key}.log"

    def job(self, key: str) -> dict[str, Any]:
        """The job's `config`, its `swept` values and its last `error`. It may have no run folder yet."""
        return self._read(self.job_file(key), json.loads)

    def write_job(self, key: str, job: dict[str, Any]) -> None:
        self.jobs.mkdir(exist_ok=True)
        write_atomically(self.job_file(key), json.dumps(job).encode())

    def note_error(self, key: str, error: str | None) -> None:
        if (job := self.job(key))["error"] != error:
            self.write_job(key, job | {"error": error})

    def job_keys(self) -> list[str]:
        return sorted(path.stem for path in self.jobs.glob("*.json"))


def open_folder(path: Path) -> RunFolder:
    return SweepFolder(path) if (path / SUMMARY).is_file() else RunFolder(path)


def sweeps_under(root: Path, runs: list[Path]) -> list[SweepFolder]:
    """The sweeps at or under `root`, given the runs that are."""
    around = {sweep.path for run in runs if (sweep := SweepFolder.around(run))}
    inside = {path for path in around | {root.absolute()} if path.is_relative_to(root.absolute())}
    return [SweepFolder(path) for path in sorted(inside) if (path / SUMMARY).is_file()]
