"""The options of one invocation, and the jobs that follow from them."""

import argparse
import os
from pathlib import Path
from typing import Any

from peers import venvs
from peers.job import Job
from peers.processes import Worker
from peers.works import WORKS, resolved

# What makes each of rlx's other sides.
VARIANTS = {"rlx_eager": "compile=false", "rlx_bf16": "precision=bf16", "rlx_fp32": "precision=fp32"}


def is_rlx(side: str) -> bool:
    return side.startswith("rlx")


class Bench:
    def __init__(self, options: argparse.Namespace, results: dict, scratch: Path) -> None:
        self.options, self.results, self.scratch = options, results, scratch
        self.cores = sorted(os.sched_getaffinity(0))
        self.on_gpu = options.device == "cuda"
        self.env = dict(os.environ) | {
            "RLX_DATA_DIR": os.fspath(scratch / "data"),
            # JAX keeps nothing on disk unless it is told to, and rlx does.
            "JAX_COMPILATION_CACHE_DIR": os.fspath(options.venvs / "jax-cache"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PLATFORMS": "cpu",
        }
        self.env.pop("MLFLOW_TRACKING_URI", None)  # These runs belong in no one's server.

    def sides(self, work: str) -> list[str]:
        ours = ["rlx", *(f"rlx_{name}" for name in self.options.precision), *["rlx_eager"] * self.on_gpu]
        peers = [peer for peer in WORKS[work].peers if peer == "sb3" or not self.on_gpu]
        return [side for side in ours + peers if side in (self.options.sides or [side])]

    def overrides(self, work: str, side: str = "rlx") -> list[str]:
        variant = [VARIANTS[side]] if side in VARIANTS else []
        return [*WORKS[work].overrides.split(), f"device={self.options.device}", *self.options.set, *variant]

    def config(self, work: str) -> dict:
        return resolved(*self.overrides(work))

    def threads(self, work: str, side: str) -> int:
        """A peer's best count by the steady part's probe, or one if that has not been run."""
        return self.results.get("steady", {}).get(work, {}).get(side, {}).get("threads", 1)

    def job(self, work: str, side: str, more: list[str], **fields: Any) -> Job:
        fields.setdefault("cores", self.cores[: self.threads(work, side)])
        return Job(side, self.overrides(work, side) + more, resolved(*self.overrides(work), *more), **fields)

    def command(self, job: Job) -> list[str]:
        return job.command(venvs.python(self.options.venvs, job.side))

    def start(self, job: Job) -> Worker:
        return Worker(job.side, self.command(job), self.scratch, self.env)
