"""A survey as a Mermaid flowchart."""

from collections import defaultdict

from rlx.app.describe.survey import Survey, bytes_text, shape_text
from rlx.core.mermaid import label


def flowchart(survey: Survey) -> str:
    names = [*survey.observations, *(layer.name for layer in survey.layers)]
    ids = {name: f"n{index}" for index, name in enumerate(names)}
    chosen = {kind: f"{kind}: {name}" for kind, name, _ in survey.components}
    lines, edges = [f"env([{label(survey.env)}])"], []
    for name, text in survey.observations.items():
        lines.append(f"{ids[name]}[/{label(name, text)}/]")
        edges.append(f"env --> {ids[name]}")

    parts = defaultdict(list)
    for layer in survey.layers:
        count = f"{layer.parameters:,} parameters" if layer.parameters else ""
        shapes = " ".join(map(shape_text, layer.shapes))
        parts[layer.name.partition(".")[0]].append(
            f"{ids[layer.name]}[{label(f'{layer.kind} {shapes}', count)}]"
        )
        edges += [f"{ids[source]} --> {ids[layer.name]}" for source in sorted(layer.sources)]
    title = label(f"{chosen['agent']}, {chosen['network']}, {survey.parameters:,} parameters")
    lines.append(f"subgraph agent[{title}]")
    for index, (part, nodes) in enumerate(parts.items()):
        lines += [f"  subgraph part{index}[{label(part)}]", *(f"    {node}" for node in nodes), "  end"]
    lines.append("end")

    for index, (name, text) in enumerate(survey.actions.items()):
        lines.append(f"action{index}[/{label(name, text)}/]")
        edges += [f"{ids[source]} --> action{index}" for source in sorted(survey.action_sources)]
        edges.append(f"action{index} -.-> env")
    held = survey.sizes.get("the memory, when full")
    lines.append(f"memory[({label(chosen['memory'], bytes_text(held) if held else '')})]")
    edges += ["env -. experience .-> memory", "memory -. batches .-> agent"]
    for index, (kind, name, _) in enumerate(survey.components):
        if kind == "callback":
            edges.append(f"agent -.-> hook{index}>{label(f'callback: {name}')}]")
    return "\n  ".join(["flowchart TD", *lines, *edges])
