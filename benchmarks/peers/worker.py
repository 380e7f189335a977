"""One side's process: `python worker.py JOB`. It answers on stdout, with a JSON value a line."""

import contextlib
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, os.fspath(Path(__file__).parents[1]))

from peers.job import JAX_SIDES, Job, Side

Reply = Callable[[Any], None]


class Done(BaseException):
    """Leaves a library's loop at once. rlx would report an `Exception` as a failed run."""


class Stopwatch:
    """Holds training still between windows, so that the sides can take turns without starting again.

    A line on stdin is a window's least seconds, or `update` for rlx's update alone. A side that runs on
    torch first waits for a line to warm up, because its threads crawl when they have to share cores.
    """

    def __init__(self, side: Side, job: Job, reply: Reply) -> None:
        self.side, self.reply = side, reply
        self.warm = job.config["agent"].get("warmup", 0) + job.lap
        self.began: tuple[float, int, int] | None = None
        self.seconds = 0.0
        self.waits = job.side not in JAX_SIDES

    def __call__(self, step: int) -> None:
        if self.waits:
            self.waits = False
            if not sys.stdin.readline():
                raise Done
        if self.began:
            at, first, updates = self.began
            if (seconds := time.perf_counter() - at) < self.seconds:
                return
            self.reply({"steps": step - first, "seconds": seconds, "updates": self.side.updates() - updates})
        elif step < self.warm:
            return
        else:
            self.reply(self.side.facts())
        request = sys.stdin.readline().strip()
        if request == "update":
            self.reply(self.side.time_update())
        if request in ("update", ""):
            raise Done
        self.seconds, updates = float(request), self.side.updates()
        self.began = time.perf_counter(), step, updates


def race(make: Callable[[Job, int], Side], job: Job, seed: int, reference: float) -> dict | None:
    """The step of the first evaluation that reaches `reference`, and the seconds since building began."""
    started, evaluated = time.perf_counter(), 0
    side = make(job, seed)

    def on_lap(step: int) -> None:
        nonlocal evaluated
        if step // job.lap > evaluated // job.lap:
            evaluated = step
            if side.score() >= reference:
                raise Done

    try:
        side.train(on_lap)
    except Done:
        return {"seconds": time.perf_counter() - started, "step": evaluated}
    return None


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the libraries print is no answer.

    def reply(value: Any) -> None:
        print(json.dumps(value), file=answers, flush=True)

    if job.side in JAX_SIDES:  # XLA has no setting for threads: it counts the cores that it may use.
        os.sched_setaffinity(0, job.cores)
    module = {"sb3": "sb3", "sbx": "sb3", "rejax": "rejax"}.get(job.side, "rlx")
    make = importlib.import_module(f"peers.{module}_side").Side
    if job.mode == "race":
        race(make, job, 0, -float("inf"))  # Pays for late imports, and fills the compile cache.
        reply([race(make, job, seed, job.reference) for seed in job.seeds])
        return
    side = make(job, job.seeds[0])
    with contextlib.suppress(Done):
        side.train(Stopwatch(side, job, reply) if job.mode == "steady" else None)


if __name__ == "__main__":
    main()
