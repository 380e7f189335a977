"""Time every agent, network, memory and command at two sizes, beside Stable-Baselines3.

    python benchmarks/width.py                      # every case
    python benchmarks/width.py 'agent/*' command/eval
    python benchmarks/width.py --show               # the tables, from the results so far

docs/width.md has the method.
"""

import argparse
import contextlib
import fnmatch
import importlib
import json
import logging
import os
import sys
import tempfile
import traceback
from pathlib import Path

# Each table's cases, the meaning of their size, and the unit of their times.
TABLES = {
    "agent": ("training.AGENTS", "Batch", "µs a step"),
    "network": ("training.NETWORKS", "Batch", "µs a step"),
    "env": ("training.ENVS", "Size", "µs a step"),
    "memory": ("memories.CASES", "Rows held", "µs"),
    "command": ("commands.CASES", "Size", "ms"),
    "process": ("commands.PROCESSES", "Size", "ms"),
}
_PER_SECOND = {"µs": 1e6, "ms": 1e3}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 10 else f"{value:#.2g}"


def _row(name: str, case: dict, scale: float) -> list[str]:
    found = list(case["sizes"].values())

    def column(value) -> str:
        return " / ".join("failed" if "error" in each else _figure(value(each)) for each in found)

    ours = column(lambda each: scale * each["rlx"])
    theirs = ["", ""]
    if any("sb3" in each for each in found):
        theirs = [column(lambda each: scale * each["sb3"]), column(lambda each: each["sb3"] / each["rlx"])]
    ways = {"yes" if each["compiled"] else "no" for each in found if "compiled" in each}
    sizes = " / ".join(f"{int(size):,}" for size in case["sizes"])
    return [f"`{name}`", case["title"], sizes, ours, *theirs, " / ".join(sorted(ways))]


def tables(results: dict) -> str:
    parts = []
    for table, (_, size, unit) in TABLES.items():
        head = [table.capitalize(), "On", size, f"rlx, {unit}", "SB3", "SB3 ÷ rlx", "Compiled"]
        rows = [
            _row(name.partition("/")[2], case, _PER_SECOND[unit.split()[0]])
            for name, case in sorted(results.items())
            if name.startswith(f"{table}/") and case["sizes"]
        ]
        if rows:
            shown = [column for column in range(len(head)) if any(row[column] for row in rows)]
            lines = (head, ["---"] * len(head), *rows)
            parts.append("\n".join(f"| {' | '.join(line[column] for column in shown)} |" for line in lines))
    gaps = {
        f"{name} at {size}": each["gap"]
        for name, case in results.items()
        for size, each in case["sizes"].items()
        if "gap" in each
    }
    if gaps:
        worst = max(gaps, key=gaps.__getitem__)
        parts.append(
            f"The largest gap between a compiled call and an eager one is {gaps[worst]:.1e}: {worst}."
        )
    return "\n\n".join(parts)


def _cases(patterns: list[str]) -> dict:
    cases = {}
    for table, (place, _, _) in TABLES.items():
        module, name = place.split(".")
        own = getattr(importlib.import_module(f"widths.{module}"), name)
        cases |= {f"{table}/{name}": case for name, case in own.items()}
    for pattern in patterns:
        if not fnmatch.filter(cases, pattern):
            sys.exit(f"No case matches {pattern}. There are: {', '.join(cases)}.")
    return {name: cases[name] for pattern in patterns for name in fnmatch.filter(cases, pattern)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["*"], help="names or glob patterns")
    parser.add_argument(
        "--results", type=Path, default=Path("outputs/width.json"), help="added to, case by case"
    )
    parser.add_argument("--missing", action="store_true", help="skip what the results hold already")
    parser.add_argument("--usual", action="store_true", help="only the first size of each case")
    parser.add_argument("--show", action="store_true", help="measure nothing")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    logging.disable(logging.INFO)
    file = options.results.absolute()
    file.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(file.read_text()) if file.exists() else {}
    failed = False
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        cases = {} if options.show else _cases(options.cases)
        for name, case in cases.items():
            for size in case.sizes[: 1 if options.usual else None]:
                found = results.setdefault(name, {"title": case.title, "sizes": {}})["sizes"]
                if options.missing and "rlx" in found.get(str(size), {}):
                    continue
                try:
                    found[str(size)] = case.measure(size)
                except Exception as error:
                    traceback.print_exc(-3)
                    found[str(size)], failed = {"error": str(error)}, True
                print(name, size, found[str(size)], file=sys.stderr, flush=True)
                file.write_text(json.dumps(results, indent=1))
    print(tables(results))
    sys.exit(failed)


if __name__ == "__main__":
    main()
