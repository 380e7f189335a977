"""Whole-command times of `rlx sweep` and `rlx compare`, and what a search finds. Needs an idle machine.

python benchmarks/sweep.py [seeds] [launcher] [compare] [search]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import yaml
from peers.job import Job
from peers.works import RLX, resolved

TINY = [
    "agent=ppo",
    "steps=64",
    "agent.rollout_steps=64",
    "agent.epochs=1",
    "eval.episodes=1",
    "compile=false",
]


def timed(*command: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def summaries() -> list[dict]:
    return [json.loads(path.read_text()) for path in Path("sweep").glob("runs/*/summary.json")]


def seeds() -> None:
    """16 seeds of ppo_cartpole, two at a time, against SB3 scripts that do not evaluate, log or export."""
    timed(*RLX, "train", "steps=256", "tracking.enabled=false")  # Fills the compile cache.
    ours = timed(*RLX, "sweep", "seed=range(16)", "--jobs", "2", "sweep_dir=sweep")
    jobs = [Job("sb3", [], resolved("experiment=ppo_cartpole"), cores=[0], seeds=[n]) for n in range(16)]
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: timed(*job.command(sys.executable)), jobs))
    theirs = time.perf_counter() - started
    returns = sorted(summary["eval_return_mean"] for summary in summaries())
    print(f"16 seeds: rlx {ours:.0f} s, SB3 {theirs:.0f} s, {theirs / ours:.1f}x. rlx's returns: {returns}")


def launcher() -> None:
    """200 tiny jobs, one at a time, against the same runs in a plain loop in one warm process."""
    from rlx.app import launch
    from rlx.app.compose import Composed, compose

    settings = [*TINY, "tracking.enabled=false", "log_level=error"]
    one = compose(settings)
    launch.train(one)
    started = time.perf_counter()
    for seed in range(200):
        launch.train(Composed(one.config | {"seed": seed}, one.record))
    alone = time.perf_counter() - started

    started, memory = time.perf_counter(), {}
    with psutil.Popen(
        [*RLX, "sweep", *settings, "seed=range(200)", "--jobs", "1", "sweep_dir=sweep"],
        stdout=subprocess.DEVNULL,
    ) as sweep:
        while sweep.poll() is None:
            if 20 <= (begun := len(list(Path("sweep").glob("runs/*")))) < 200:
                family = [sweep, *sweep.children()]
                memory[begun] = sum(process.memory_info().rss for process in family) / 1e6
            time.sleep(0.5)
    swept = time.perf_counter() - started
    print(
        f"200 tiny jobs: {swept:.0f} s swept, {alone:.0f} s in a loop, {(swept - alone) / 200:+.2f} s a job."
    )
    print(
        "The launcher's memory:",
        ", ".join(f"{memory[n]:.0f} MB at job {n}" for n in (min(memory), max(memory))),
    )


def compare() -> None:
    """1,000 runs in 50 groups, each a copy of one real run with its settings and score changed."""
    timed(*RLX, "train", "run_dir=real", "tracking.enabled=false")
    config, summary = (
        yaml.safe_load(Path("real/config.yaml").read_text()),
        json.loads(Path("real/summary.json").read_text()),
    )
    for number in range(1000):
        run = Path("many", str(number))
        run.mkdir(parents=True)
        config["seed"], config["agent"]["lr"] = number % 20, (1 + number // 20) / 1e4
        summary["eval_means"]["return"] = number * 7919 % 500
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        (run / "summary.json").write_text(json.dumps(summary))
        shutil.copy("real/metrics.jsonl", run)
    table, everything = (
        timed(*RLX, "compare", "many"),
        timed(*RLX, "compare", "many", "--json", "--html", "report.html"),
    )
    print(f"1,000 runs: {table:.1f} s for the table, {everything:.1f} s for JSON and the HTML report.")


def search() -> None:
    """20 trials over the learning rate, from one that does not solve CartPole in this budget."""
    Path("conf").mkdir()
    Path("conf/config.yaml").write_text("agent: {lr: 1e-6}")
    bad = ["steps=30000", "search=tpe", "search.trials=20", "tracking.enabled=false"]
    seconds = timed(*RLX, "sweep", *bad, "agent.lr=tag(log,interval(1e-6,1e-1))", "sweep_dir=sweep")
    trials = [summary for summary in summaries() if summary["swept"]["seed"] == "0"]
    start = next(trial for trial in trials if float(trial["swept"]["agent.lr"]) == 1e-6)
    saved = 1 - sum(trial["steps"] for trial in trials) / (
        len(trials) * max(trial["steps"] for trial in trials)
    )
    best = yaml.safe_load(Path("sweep/best.yaml").read_text())["agent"]["lr"]
    fresh = [
        s["eval_return_mean"]
        for s in summaries()
        if s not in trials and float(s["swept"]["agent.lr"]) == best
    ]
    print(f"Search ({seconds:.0f} s): lr 1e-6 scored {start['eval_return_mean']}, and lr {best} {fresh}.")
    pruned = sum(trial["status"] == "pruned" for trial in trials)
    print(f"Pruning stopped {pruned} trials and saved {saved:.0%} of the steps.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (seeds, launcher, compare, search)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            parts[name]()
