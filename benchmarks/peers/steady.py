"""Steady steps/s, the check that the sides do the same work, and the update's share of the matmul peak."""

import contextlib
import functools
import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

from peers.bench import Bench, is_rlx
from peers.job import JAX_SIDES
from peers.processes import Failed, Worker
from peers.works import WORKS, endless

_PROBE_SECONDS, _MOST_THREADS = 0.7, 8
SAME = "parameters", "batch", "envs", "observation", "updates a step"


def _speed(window: dict) -> float:
    return window["steps"] / window["seconds"]


def _thread_counts(bench: Bench, work: str, side: str) -> list[int]:
    most = min(len(bench.cores), _MOST_THREADS)
    if is_rlx(side):  # It chooses for itself, as it does for users.
        return [most]
    if bench.on_gpu:
        return [1]
    return [most] if bench.config(work)["env"]["_target_"] == "atari" else sorted({1, most})


@functools.cache
def _peak(device: str, threads: int, bf16: bool) -> dict[str, float]:
    command = [sys.executable, Path(__file__).with_name("peak.py"), device, *["bf16"] * bf16]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": str(threads)}))


def check_same(found: dict[str, dict]) -> None:
    for fact in SAME:
        values = {side: each[fact] for side, each in found.items()}
        if len(set(map(str, values.values()))) > 1:
            raise Failed(f"the sides differ in {fact}: {values}")


def steady(bench: Bench, work: str) -> dict:
    options, more = bench.options, endless(bench.config(work))
    with contextlib.ExitStack() as stack:
        # All import and compile at once. From then on, one runs at a time and the others wait.
        workers: dict[str, dict[int, Worker]] = {side: {} for side in bench.sides(work)}
        for side, started in workers.items():
            for count in _thread_counts(bench, work, side):
                job = bench.job(
                    work, side, more, mode="steady", lap=WORKS[work].lap, cores=bench.cores[:count]
                )
                started[count] = stack.enter_context(bench.start(job))
        everyone = [worker for started in workers.values() for worker in started.values()]
        facts = {worker: worker.answer() for worker in everyone if worker.name in JAX_SIDES}
        facts |= {worker: worker.ask("warm up") for worker in everyone if worker not in facts}

        found, best = {}, {}
        for side, started in workers.items():
            probes = {n: _speed(each.ask(_PROBE_SECONDS)) for n, each in started.items() if len(started) > 1}
            count = max(started, key=lambda count: probes.get(count, 0))
            best[side] = started[count]
            found[side] = {"threads": count, "probes": probes} | facts[best[side]]
        turns = [{side: best[side].ask(options.seconds) for side in best} for _ in range(options.repeats)]
        for side, each in found.items():
            windows = [turn[side] for turn in turns]
            each["speeds"] = list(map(_speed, windows))
            updates, steps = (sum(window[key] for window in windows) for key in ("updates", "steps"))
            each["updates a step"] = str(Fraction(updates, steps))
        check_same(bench.results.get("steady", {}).get(work, {}) | found if options.sides else found)

        ours = [side for side in found if is_rlx(side)]
        for side in ours:
            found[side]["update"] = best[side].ask("update")
    for side in ours:
        counts = {"peak": len(bench.cores), "peak of its threads": found[side]["threads"]}
        found[side] |= {key: _peak(options.device, n, side == "rlx_bf16") for key, n in counts.items()}
    return found
