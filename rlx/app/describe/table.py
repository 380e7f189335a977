"""The plain tables of `rlx describe`."""

from collections.abc import Iterable, Sequence

from rich.table import Table


def plain_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: bool = False) -> Table:
    table = Table(box=None, padding=(0, 2, 0, 0))
    for heading in headings:
        last = heading == headings[-1]
        table.add_column(heading, overflow="fold", justify="right" if numbers and last else "left")
    for row in rows:
        table.add_row(*row)
    return table
