"""The stored results as Markdown tables. Every ratio is above 1 where rlx is the better."""

import math
from collections.abc import Callable, Iterator
from statistics import median

from peers.bench import is_rlx
from peers.steady import SAME
from peers.works import WORKS

NAMES = {
    "rlx": "rlx",
    "rlx_fp32": "rlx, fp32",
    "rlx_bf16": "rlx, bf16",
    "rlx_eager": "rlx, eager",
    "sb3": "SB3",
    "sbx": "SBX",
    "rejax": "Rejax",
}


def _table(title: str, rows: list[dict[str, str]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join([title, "", *(f"| {' | '.join(line)} |" for line in lines), ""])


def ordered(part: dict) -> dict[str, dict]:
    return {work: {s: part[work][s] for s in NAMES if s in part[work]} for work in WORKS if work in part}


def _compared(
    title: str, part: dict, figure: Callable[[dict], float], form: str, more_is_better: bool
) -> str:
    rows = []
    for work, sides in ordered(part).items():
        values = {side: figure(each) for side, each in sides.items()}
        row = {"Work": WORKS[work].title}
        row |= {NAMES[side]: form.format(v) if v < math.inf else "not reached" for side, v in values.items()}
        rivals = [side for side in values if not is_rlx(side) or side == "rlx_eager"]
        for ours, rival in ((ours, rival) for ours in values if ours not in rivals for rival in rivals):
            if 0 < (ratio := values[ours] / values[rival]) < math.inf:
                row[f"{NAMES[ours]} against {NAMES[rival]}"] = (
                    f"{ratio if more_is_better else 1 / ratio:.2f}x"
                )
        rows.append(row)
    # The figures come before the ratios, whichever sides the first row has.
    first = ["Work", *(name for name in NAMES.values() if any(name in row for row in rows))]
    return _table(title, [dict.fromkeys(first, "") | row for row in rows])


def _each(part: dict) -> Iterator[tuple[dict[str, str], dict]]:
    for work, sides in ordered(part).items():
        for side, each in sides.items():
            yield {"Work": WORKS[work].title, "Side": NAMES[side]}, each


def _median(runs: list[dict], key: str) -> float:
    return median(run[key] for run in runs)


def _update(each: dict) -> dict[str, str]:
    update, (library, peak) = each["update"], max(each["peak"].items(), key=lambda item: item[1])
    rate = update["flops"] / update["seconds"]
    return {
        "MFLOP": f"{update['flops'] / 1e6:,.1f}",
        "Microseconds": f"{update['seconds'] * 1e6:,.0f}",
        "GFLOP/s": f"{rate / 1e9:,.1f}",
        "The machine's peak": f"{peak / 1e9:,.0f} ({library})",
        "Share": f"{rate / peak:.0%}",
        "Threads": str(each["threads"]),
        "Share of their peak": f"{rate / max(each['peak of its threads'].values()):.0%}",
    }


def _steady(part: dict) -> Iterator[str]:
    yield _compared("Steady training steps/s", part, lambda each: median(each["speeds"]), "{:,.0f}", True)
    rows = [
        row
        | {fact.capitalize(): str(each[fact]) for fact in (*SAME, "threads")}
        | {"Steps/s of each repeat": "; ".join(f"{speed:,.0f}" for speed in each["speeds"])}
        for row, each in _each(part)
    ]
    yield _table("What each side reported", rows)
    if rows := [row | _update(each) for row, each in _each(part) if "update" in each]:
        yield _table("One update, with drawing its batch, against the matmul peak", rows)


def _command(part: dict) -> Iterator[str]:
    for cache in ("warm", "cold"):
        title = f"Seconds of the whole command, with a {cache} cache"
        yield _compared(title, part, lambda each, c=cache: _median(each[c], "seconds"), "{:.1f}", False)
        title = f"Peak MB of all its processes, with a {cache} cache"
        yield _compared(title, part, lambda each, c=cache: _median(each[c], "bytes") / 1e6, "{:,.0f}", False)


def _returns(part: dict) -> Iterator[str]:
    def seconds(each: dict) -> float:
        return median(seed["seconds"] if seed else math.inf for seed in each["seeds"])

    def listed(each: dict) -> str:
        return "; ".join(f"{s['seconds']:.1f} ({s['step']:,})" if s else "not reached" for s in each["seeds"])

    yield _compared("Median seconds to the reference return", part, seconds, "{:.1f}", False)
    rows = [
        row | {"At a time": str(each["jobs"]), "Seconds (steps)": listed(each)} for row, each in _each(part)
    ]
    yield _table("Each seed", rows)


def _compile(part: dict) -> Iterator[str]:
    rows = [{"Network": kind, "Seconds": f"{median(part[kind]['rlx']['seconds']):.1f}"} for kind in part]
    yield _table("Compiling a new architecture", rows)


def _overhead(part: dict) -> Iterator[str]:
    rows = []
    for row, each in _each(part):
        full, bare = _median(each["with"], "seconds"), _median(each["without"], "seconds")
        figures = {"Seconds with": f"{full:.1f}", "Without": f"{bare:.1f}", "Cost": f"{full / bare - 1:.1%}"}
        rows.append(row | {"Steps": f"{each['steps']:,}"} | figures)
    yield _table("Tracking, checkpoints and the progress bar", rows)


def _sweeps(part: dict) -> Iterator[str]:
    rows = [
        row | {f"{jobs} at a time": f"{speed:,.0f}" for jobs, speed in each["speeds"].items()}
        for row, each in _each(part)
    ]
    yield _table("Steps/s of a sweep of 8 seeds", rows)


def report(results: dict) -> str:
    parts = _steady, _command, _returns, _compile, _overhead, _sweeps
    stored = [(part, results.get(part.__name__.lstrip("_"))) for part in parts]
    tables = [table for part, figures in stored if figures for table in part(figures)]
    changed = {
        f"The {part.__name__.lstrip('_')} part of {work} had {' '.join(each['set'])}."
        for part, figures in stored
        for work, sides in (figures or {}).items()
        for each in sides.values()
        if each["set"]
    }
    versions = ", ".join(f"{name} {version}" for name, version in results.get("versions", {}).items())
    return "\n".join([f"{results['machine']}. {versions}\n", *tables, *sorted(changed)])
