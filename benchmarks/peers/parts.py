"""The measurements other than steady speed. Each gives its figures by side."""

import contextlib
import json
import os
import random
import tempfile
import time
from pathlib import Path

from peers.bench import Bench, is_rlx
from peers.job import Job
from peers.processes import Failed, whole_command
from peers.works import RLX, WORKS

_EVALUATIONS = 20
_CACHES = "RLX_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "TMPDIR"
_BARE = "tracking.enabled=false", "checkpoint.every=null", "log_level=warning"
ARCHITECTURES = {
    "feed-forward": "experiment=ppo_cartpole network.hidden=[{},{}]",
    "recurrent": "experiment=ppo_cartpole_novel network.recurrent_width={} network.hidden=[{}]",
}


def _check_complete(folder: Path) -> None:
    runs = [path for path in folder.glob("outputs/*/*/*/summary.json") if "mlartifacts" not in path.parts]
    complete = (
        json.loads(run.read_text())["mlflow_complete"] and run.with_name("policy.onnx").exists()
        for run in runs
    )
    if not (runs and all(complete)):
        raise Failed("rlx ended without its MLflow record or its ONNX file")


def command(bench: Bench, work: str) -> dict:
    """Plain `rlx train` against bare scripts: in a new folder with every cache empty, then there again."""
    found: dict = {side: {"cold": [], "warm": []} for side in bench.sides(work)}
    for _ in range(bench.options.runs):
        for side, runs in found.items():
            ours = [*RLX, "train", *bench.overrides(work, side)]
            line = ours if is_rlx(side) else bench.command(bench.job(work, side, []))
            with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as caches:
                folder, env = Path(name), bench.env | dict.fromkeys(_CACHES, caches)
                runs["cold"].append(first := whole_command(line, folder, env))
                runs["warm"].append(first if side == "sb3" else whole_command(line, folder, env))  # No cache.
                if is_rlx(side):
                    _check_complete(folder)
    return found


def returns(bench: Bench, work: str) -> dict:
    """For each seed, the seconds and steps to the reference return, or None."""
    if (reference := WORKS[work].reference) is None:
        raise Failed("it has no reference return")
    every, jobs = int(bench.config(work)["steps"]) // _EVALUATIONS, bench.options.jobs
    more, found = [f"eval.every={every}", *["threads=1"] * (jobs > 1)], {}
    for side in bench.sides(work):
        with contextlib.ExitStack() as stack:
            workers = []
            for index in range(jobs):
                fields = {"seeds": list(range(index, bench.options.seeds, jobs)), "reference": reference}
                fields |= {"cores": [bench.cores[index]]} if jobs > 1 else {}
                job = bench.job(work, side, more, mode="race", lap=every, **fields)
                workers.append(stack.enter_context(bench.start(job)))
            found[side] = {"jobs": jobs, "seeds": [seed for worker in workers for seed in worker.answer()]}
    return found


def _seconds_to_train(bench: Bench, overrides: str) -> float:
    """From the start of a process to the end of its first round."""
    given = [*overrides.split(), f"device={bench.options.device}", *bench.options.set]
    started = time.perf_counter()
    with bench.start(Job("rlx", given, {"agent": {}}, "steady", lap=1)) as worker:
        worker.ask("warm up")
        return time.perf_counter() - started


def compiling(bench: Bench, kind: str) -> dict:
    """How much later training begins the first time, on a machine that has compiled something before."""
    _seconds_to_train(bench, WORKS["ppo_cartpole"].overrides)
    seconds = []
    for _ in range(bench.options.runs):
        new = ARCHITECTURES[kind].format(*random.sample(range(33, 128), 2))  # Widths that no cache has seen.
        seconds.append(_seconds_to_train(bench, new) - _seconds_to_train(bench, new))
    return {"rlx": {"seconds": seconds}}


def overhead(bench: Bench, work: str) -> dict:
    """A long run with tracking, checkpoints and the progress bar, and one without. Neither evaluates."""
    line = [*RLX, "train", *bench.overrides(work), "eval.every=null"]
    steps = int(bench.config(work)["steps"]) * bench.options.longer
    found: dict = {"steps": steps, "with": [], "without": []}
    with tempfile.TemporaryDirectory() as name:
        whole_command([*line, "steps=1"], Path(name), bench.env)  # Fills the caches.
        for _ in range(bench.options.runs):
            for key, more in (("with", ()), ("without", _BARE)):
                found[key].append(whole_command([*line, f"steps={steps}", *more], Path(name), bench.env))
    return {"rlx": found}


def sweeps(bench: Bench, work: str) -> dict:
    """The steps/s of a whole sweep of 8 seeds, by the number of jobs at a time on one GPU or the CPU."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    flags, speeds = ["--gpus", gpu, "--per-gpu"] if bench.on_gpu else ["--jobs"], {}
    with tempfile.TemporaryDirectory() as name:
        folder, line = Path(name), [*RLX, "sweep", *bench.overrides(work)]
        for jobs in "148":
            whole_command([*line, "steps=1", "seed=0", *flags, jobs], folder, bench.env)  # Fills the caches.
            run = whole_command(
                [*line, "seed=range(8)", f"sweep_dir=by{jobs}", *flags, jobs], folder, bench.env
            )
            summaries = folder.glob(f"by{jobs}/runs/*/summary.json")
            speeds[jobs] = sum(json.loads(path.read_text())["steps"] for path in summaries) / run["seconds"]
    return {"rlx": {"speeds": speeds}}
