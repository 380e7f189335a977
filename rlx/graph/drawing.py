"""A graph in words, and as a Mermaid flowchart."""

from rlx.core.mermaid import label
from rlx.graph.spec import Graph


def role(graph: Graph, name: str) -> str:
    if history := graph.histories.get(name):
        return (
            f"last {history.frames}"
            if history.has_present
            else f"oldest {history.kept} of last {history.frames}"
        )
    node = graph.nodes[name]
    if node.inputs is None:
        return "tunable" if name in graph.tunable else "state" if name in graph.states else "external"
    if node.function:
        return f"function {node.function}"
    return ("frozen" if node.freeze else "learned") + (f" {node.custom}" if node.custom else "")


def mermaid(graph: Graph) -> str:
    ids = {name: f"n{index}" for index, name in enumerate([*graph.nodes, *graph.histories])}
    boxes, edges = [], []
    for name, node in graph.nodes.items():
        shape = "([{}])" if node.inputs is None else "[[{}]]" if node.function else "[{}]"
        boxes.append(ids[name] + shape.format(label(f"{name} [{node.width}]", role(graph, name))))
        edges += [f"{ids[each]} --> {ids[name]}" for each in node.inputs or ()]
    for name, history in graph.histories.items():
        boxes.append(f"{ids[name]}[({label(f'{name} [{len(graph.columns(name))}]', role(graph, name))})]")
        edges.append(f"{ids[history.node]} {'-->' if history.has_present else '-.->'} {ids[name]}")
    edges += [
        f"{ids[following]} -. next step .-> {ids[name]}" for name, following in graph.transitions.items()
    ]
    return "\n  ".join(["flowchart LR", *boxes, *edges])
