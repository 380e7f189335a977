"""Time rlx, Stable-Baselines3, SBX and Rejax in turn, with the same settings. Needs an idle Linux machine.

python benchmarks/speed.py [PART...] [--works WORK...] [--sides SIDE...] [--device cuda] [--precision bf16]

steady    steps/s of collecting and learning, and each rlx update's share of the matmul peak. It finds each
          peer's best thread count, which the other parts use, and fails if the sides report different work
command   seconds and peak memory of plain `rlx train` and of bare scripts, with cold and warm caches
returns   seconds from building a model to the reference return, with 20 evaluations in the budget
compile   seconds that a new feed-forward or recurrent architecture adds before training begins
overhead  the cost of tracking, checkpoints and the progress bar in a long run
sweeps    a sweep's steps/s at 1, 4 and 8 jobs at a time; by default only on a GPU
report    measures nothing

Each figure replaces its earlier one in the results file, from which the tables and the chart are made.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs
from peers import chart, parts, venvs
from peers.bench import Bench
from peers.processes import Failed
from peers.report import NAMES, report
from peers.steady import steady
from peers.works import WORKS

CACHE = platformdirs.user_cache_path("rlx-benchmarks")
CHART = Path(__file__).parents[1] / "docs" / "images" / "speed.svg"
# Each part, and the works that it takes unless others are named.
PARTS = {
    "steady": (steady, list(WORKS)),
    "command": (parts.command, ["ppo_cartpole", "dqn_cartpole"]),
    "returns": (parts.returns, ["ppo_cartpole", "dqn_cartpole"]),
    "compile": (parts.compiling, list(parts.ARCHITECTURES)),
    "overhead": (parts.overhead, ["ppo_cartpole"]),
    "sweeps": (parts.sweeps, ["sac_pendulum"]),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add, works = parser.add_argument, [*WORKS, *parts.ARCHITECTURES]
    add("parts", nargs="*", metavar="PART")
    add("--works", nargs="+", choices=works, metavar="WORK", help=", ".join(works))
    add("--sides", nargs="+", choices=NAMES, metavar="SIDE", help=", ".join(NAMES))
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda sets rlx against SB3 and eager rlx")
    add("--precision", nargs="+", choices=["bf16", "fp32"], default=[], help="also time rlx in these")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="rlx overrides, which the peers follow")
    add("--seconds", type=float, default=3.0, help="of each steady timing, at least")
    add("--repeats", type=int, default=3, help="of each steady timing")
    add("--runs", type=int, default=1, help="of each timing in command, compile and overhead")
    add("--seeds", type=int, default=5, help="in returns")
    add("--jobs", type=int, default=1, help="seeds at a time in returns; if several, each has one thread")
    add("--longer", type=int, default=5, help="the long run of overhead is this many budgets")
    add("--venvs", type=lambda text: Path(text).absolute(), default=CACHE, help="for the peers' environments")
    add("--results", type=Path, help="a JSON file; by default DEVICE.json beside the environments")
    add("--chart", type=Path, help="by default docs/images/speed.svg, which a GPU's figures do not replace")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, "report"}:
        parser.error(f"there is no part called {unknown.pop()}: choose from {', '.join(PARTS)} and report")
    if min(options.seconds, options.repeats, options.runs, options.seeds, options.jobs, options.longer) <= 0:
        parser.error("seconds and counts must be above zero")
    if options.jobs > len(os.sched_getaffinity(0)):
        parser.error("--jobs needs a core for each job")
    options.parts = options.parts or [part for part in PARTS if part != "sweeps" or options.device == "cuda"]
    options.results = options.results or options.venvs / f"{options.device}.json"
    options.chart = options.chart or (CHART if options.device == "cpu" else None)
    return options


def machine(bench: Bench) -> str:
    if bench.on_gpu:
        asking = "import torch; print(torch.cuda.get_device_name())"
        return subprocess.check_output([sys.executable, "-c", asking], text=True).strip()
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(bench.cores)} cores of {named[1] if named else os.uname().machine}"


def measure(bench: Bench, part: str, work: str) -> None:
    """Add one part's figures for one work to the results file."""
    options, results, started = bench.options, bench.results, time.perf_counter()
    found = PARTS[part][0](bench, work)
    for side, figures in found.items():
        results.setdefault(part, {}).setdefault(work, {})[side] = figures | {"set": options.set}
        results.setdefault("versions", {}).update(venvs.versions(options.venvs, side))
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.write_text(json.dumps(results, indent=1))
    print(f"{part} of {work} took {time.perf_counter() - started:.0f} s", file=sys.stderr)


def main() -> None:
    options, failures = parse(), []
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, results, Path(scratch))
        here = machine(bench)
        if results.setdefault("machine", here) != here and options.parts != ["report"]:
            sys.exit(f"{options.results} is from {results['machine']}. Give another file with --results.")
        for part in filter(PARTS.__contains__, options.parts):
            fitting = parts.ARCHITECTURES if part == "compile" else WORKS
            for work in filter(fitting.__contains__, options.works or PARTS[part][1]):
                try:
                    measure(bench, part, work)
                except (Failed, subprocess.CalledProcessError) as error:
                    failures.append(f"{part} of {work} failed: {error}")
                    print(failures[-1], file=sys.stderr)
    print(report(results))
    if options.chart and results.get("steady"):
        chart.draw(results, options.chart)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
