"""The reports' numbers as rows of text, for a page or a terminal. This file imports no torch."""

import shlex
from collections.abc import Sequence
from typing import Any

import yaml

from rlx.app.describe.table import plain_table
from rlx.app.display import console

_MEASURES = {"mae": "MAE", "mse": "MSE", "log_likelihood": "log-likelihood", "wasserstein": "Wasserstein"}
Table = tuple[Sequence[str], list[list[str]]]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def fit_table(metrics: dict[str, Any]) -> Table:
    rows = []
    for node, columns in metrics["nodes"].items():
        for column in columns:
            for kind, steps in (("one_step", 1), ("rollout", metrics["rollout_steps"])):
                own = column[kind] or {}
                pairs = [(own.get(key), (own.get("baseline") or {}).get(key)) for key in _MEASURES]
                names = [node, column["column"]] if kind == "one_step" else ["", ""]
                rows.append([*names, str(steps), *(f"{number(a)} ({number(b)})" for a, b in pairs)])
    return ("node", "column", "steps", *_MEASURES.values()), rows


def actions_table(actions: dict[str, list[dict[str, Any]]]) -> Table:
    rows = []
    for node, columns in actions.items():
        for each in columns:
            if each["type"] == "category":
                cells = [
                    f"mostly {each['logged']}",
                    f"mostly {each['controller']}",
                    f"in {each['difference']:.0%} of rows",
                ]
            else:
                cells = [number(each[key]) for key in ("logged", "controller", "difference")]
            rows.append([node, each["column"], *cells])
    return ("node", "column", "logged mean", "controller's mean", "mean difference"), rows


def as_text(table: Table) -> str:
    screen = console()
    screen.width = 1000
    with screen.capture() as captured:
        screen.print(plain_table(*table))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def fit_text(metrics: dict[str, Any]) -> str:
    logs = "held-out" if metrics["held_out"] else "these"
    return f'On {logs} logs, with "nothing changes" in brackets:\n{as_text(fit_table(metrics))}'


def optimized_text(result: dict[str, Any]) -> str:
    columns = result["columns"]
    rows = [
        [each["name"], each["best"], "-"]
        if isinstance(each["best"], str)
        else [each["name"], number(each["best"]), " to ".join(map(number, each["logged_range"]))]
        for each in columns
    ]
    lines = [
        as_text((("tunable", "best", "logged range"), rows)),
        f"Return {number(result['return'])} over {result['horizon']} steps, against "
        f"{number(result['logged_values_return'])} with the logged values, by the members that did not "
        f"search. The gain's standard error over episodes is {number(result['gain_standard_error'])}.",
    ]
    if names := ", ".join(each["name"] for each in columns if each["outside"]):
        lines.append(f"Beware: {names} lies outside the logged range, where the simulator guesses.")
    if result["return"] <= result["logged_values_return"]:
        lines.append("That is no gain, so keep the logged values.")
    if not result["override"].isascii():  # The command line takes no such key.
        setting = yaml.safe_dump({"env": {"tunable": result["tunable"]}}, allow_unicode=True)
        return "\n".join([*lines, "To use it with env=graph, put this in an experiment file:", setting])
    return "\n".join([*lines, f"To use it with env=graph: {shlex.quote(result['override'])}"])
