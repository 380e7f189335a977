"""How a learned node answers each of its input columns, with the others as they were logged."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from rlx.app.graphs.plots import names_of, title
from rlx.app.graphs.validation import Validation, some
from rlx.app.pages.charts import COLOURS, Curve, chart
from rlx.graph.coding import Prediction
from rlx.graph.model import Drawing, GraphModel
from rlx.graph.spec import Column
from rlx.nn.inputs import Tensors

MOST_CHARTS = 36
_ROWS, _AVERAGED, _POINTS = 512, 24, 15


def _logged(validation: Validation, model: GraphModel, name: str) -> Tensors:
    """Every node at some rows where `name` is usable. Those with no data are worked out."""
    recording = validation.recording
    rows = some(np.flatnonzero(recording.usable[name]), _ROWS)
    arrays = {key: values[rows] for key, values in recording.filled.values.items()}
    arrays |= recording.start(rows) | recording.clock(rows)
    values = {key: torch.from_numpy(v)[:, None] for key, v in arrays.items()} | model.blank_memory(len(rows))
    unknown = [key for key in model.computed if key not in values]
    model.evaluate(values, unknown, Drawing(latent=validation.simulator.latent))
    return values


def _swept(
    model: GraphModel, name: str, values: Tensors, read: str, at: int, x: np.ndarray
) -> tuple[Prediction, Any]:
    """The prediction and its base, with the rows once for each of `x`. A history's frames move as one."""
    node, repeated = model.learned[name], {k: v[:_AVERAGED].repeat(len(x), 1, 1) for k, v in values.items()}
    inputs = {each: model.wiring.read(repeated, each).clone() for each in node.inputs}
    width = model.graph.nodes[model.graph.source(read)].width
    inputs[read][..., at::width] = torch.tensor(x).repeat_interleave(len(inputs[read]) // len(x))[
        :, None, None
    ]
    return node(inputs, repeated), inputs[node.base] if node.base else None


def _curves(
    prediction: Prediction, base: Any, at: int, column: Column, x: np.ndarray
) -> tuple[str, list[Curve]]:
    def curve(colour: str, values: torch.Tensor, name: str = "") -> Curve:
        members = values.unflatten(0, (len(x), -1)).mean(1).numpy()
        return Curve(colour, x, members.mean(1), np.stack([members.min(1), members.max(1)]), name)

    if column.values and prediction.log_chances is not None:
        chances = prediction.log_chances[:, :, at].exp().unbind(-1)
        return "chance of ", list(map(curve, COLOURS, chances, (names_of(column) or {}).values()))
    mean = prediction.decoder.limits.clamp(prediction.mean())
    return "change in " * (base is not None), [
        curve(COLOURS[0], (mean if base is None else mean - base)[..., at])
    ]


def _charts(validation: Validation, name: str) -> Iterator[dict[str, Any]]:
    graph, model = validation.graph, validation.simulator.members("all")
    values = _logged(validation, model, name)
    for read in graph.nodes[name].inputs or ():
        source = graph.nodes[graph.source(read)]
        if source.name not in validation.recording.logs.values and not source.function:
            continue  # A latent value means something else to each member.
        for position, swept in enumerate(source.columns):
            seen = np.quantile(values[source.name][..., position].numpy(), [0.01, 0.99])
            x = np.array(sorted(swept.values) or np.linspace(seen[0], seen[1], _POINTS), np.float32)
            prediction, base = _swept(model, name, values, read, position, x)
            for at, column in enumerate(graph.nodes[name].columns):
                if column.fit:
                    what, curves = _curves(prediction, base, at, column, x)
                    yield chart(title(read, swept), what + column.name, curves, x_names=names_of(swept))


@torch.inference_mode()
def responses(validation: Validation) -> dict[str, list[dict[str, Any]]]:
    """The charts of each node. The nodes share `MOST_CHARTS`."""
    usable, nodes = validation.recording.usable, validation.graph.nodes
    names = [name for name in validation.names if nodes[name].learned and usable[name].any()][:MOST_CHARTS]
    return {k: list(itertools.islice(_charts(validation, k), MOST_CHARTS // len(names))) for k in names}
