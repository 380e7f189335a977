"""A comparison as a table on the terminal, and as CSV."""

import csv
import io

from rich.console import Console
from rich.table import Table

from rlx.app.compare.analysis import COUNTED, ENOUGH_SEEDS, Comparison, Row

HEADINGS = ("group", "seeds", "IQM", "95% interval", "P(beats first)", "verdict", "other runs")
_MOST_ROWS = 30


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def cells(row: Row) -> list[str]:
    interval = " to ".join(map(_number, row.interval)) if row.interval else "-"
    chance = "-" if row.beats_best is None else f"{row.beats_best:.2f}"
    others = ", ".join(f"{row.counts[name]} {name}" for name in COUNTED if row.counts[name])
    return [row.label, str(row.seeds), _number(row.iqm), interval, chance, row.verdict, others]


def show(comparison: Comparison, screen: Console) -> None:
    if not screen.is_terminal:
        screen.width = 1000
    for ranking in comparison.rankings:
        table = Table(*HEADINGS, box=None, padding=(0, 2, 0, 0))
        table.columns[0].overflow = "fold"
        for row in ranking.rows[:_MOST_ROWS]:
            table.add_row(*cells(row))
        screen.print(f"\n{ranking.title}: final {comparison.metric}", style="bold")
        screen.print(table)
        if len(ranking.rows) > _MOST_ROWS:
            screen.print(f"{len(ranking.rows) - _MOST_ROWS} more groups are in --json, --csv and --html.")
    if any(row.verdict.startswith("too few") for ranking in comparison.rankings for row in ranking.rows):
        screen.print(f"\nTelling two groups apart takes at least {ENOUGH_SEEDS} finished seeds of each.")
    screen.print()


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(comparison: Comparison) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(
        ["env", "group", "seeds", "iqm", "iqm_low", "iqm_high", "beats_best", "verdict", *COUNTED]
    )
    for ranking in comparison.rankings:
        for row in ranking.rows:
            numbers = row.seeds, row.iqm, *(row.interval or (None, None)), row.beats_best
            counts = (row.counts[name] for name in COUNTED)
            writer.writerow([inert(ranking.title), inert(row.label), *numbers, row.verdict, *counts])
    return output.getvalue()
