"""`rlx describe graph.yaml`."""

from collections.abc import Sequence
from pathlib import Path

from rlx.app.describe.table import plain_table
from rlx.app.display import Display, console
from rlx.core.errors import InputError
from rlx.graph import drawing
from rlx.graph.reading import read_graph
from rlx.graph.spec import Column


def _column_text(column: Column) -> str:
    if column.type == "category":
        facts = [" | ".join(column.labels or [f"{value:g}" for value in column.values])]
    else:
        facts = [
            f"{word} {end:g}" for word, end in (("from", column.low), ("to", column.high)) if end is not None
        ]
    facts += [f"in {column.num} values"] * bool(column.num) + ["not fitted"] * (not column.fit)
    return f"{column.name} ({' '.join(facts)})" if facts else column.name


def describe(path: Path, others: Sequence[str], mermaid: bool) -> None:
    if others:
        raise InputError(f"A graph file is described by itself. Remove {others[0]}.")
    with Display.open("warning", stderr=True):
        graph = read_graph(path)
    if mermaid:
        print(drawing.mermaid(graph))
        return
    rows = []
    for name in (*graph.nodes, *graph.histories):
        inputs = graph.nodes[name].inputs or () if name in graph.nodes else [graph.histories[name].node]
        columns = ", ".join(map(_column_text, dict.fromkeys(graph.columns(name))))
        rows.append(
            (name, drawing.role(graph, name), str(len(graph.columns(name))), ", ".join(inputs), columns)
        )
    console().print(plain_table(("node", "role", "width", "inputs", "columns"), rows))
