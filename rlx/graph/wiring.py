"""How values pass from one step of a graph to the next. Tensors are `[batch, member, width]`."""

import numpy as np
import torch
from torch import Tensor, nn

from rlx.graph.coding import moments
from rlx.graph.logs import Logs
from rlx.graph.spec import HISTORY, Graph
from rlx.nn.inputs import Tensors

STARTED = "#started"
"""If the values hold this and it is zero, histories are padded with the present."""


def past_key(history: str) -> str:
    return f"#past:{history}"


def usual(graph: Graph, logs: Logs, name: str) -> np.ndarray:
    """A typical value of a node: the mean of each number, and the commonest of each category."""
    columns, logged = graph.nodes[name].columns, logs.values.get(name)
    centre = moments(columns, logged)[0].astype(np.float32)
    for index, column in enumerate(columns):
        if column.values and logged is not None:
            centre[index] = max(column.values, key=lambda value: (logged[:, index] == value).sum())
    return centre


def _joined(*parts: Tensor) -> Tensor:
    members = max(part.shape[1] for part in parts)
    return torch.cat([part.expand(-1, members, -1) for part in parts], -1)


class Wiring(nn.Module):
    def __init__(self, graph: Graph, logs: Logs) -> None:
        super().__init__()
        self.graph = graph
        for position, history in enumerate(graph.histories.values()):
            self.register_buffer(f"usual{position}", torch.tensor(usual(graph, logs, history.node)))

    def past(self, values: Tensors, name: str) -> Tensor:
        past, history = values[past_key(name)], self.graph.histories[name]
        if STARTED not in values:
            return past
        # A node that reads its own past has no present to pad with, until it has been worked out.
        present = values.get(history.node, getattr(self, f"usual{list(self.graph.histories).index(name)}"))
        return torch.where(values[STARTED] > 0, past, torch.cat([present] * (history.frames - 1), -1))

    def read(self, values: Tensors, name: str) -> Tensor:
        """A node's value, or a history's."""
        if (history := self.graph.histories.get(name)) is None:
            return values[name]
        if history.frames == 1:
            return values[history.node]
        if history.has_present:
            return _joined(self.past(values, name), values[history.node])
        return self.past(values, name)[..., : history.kept * self.graph.nodes[history.node].width]

    def pushed(self, values: Tensors, name: str) -> Tensor:
        """A history's past, one step later."""
        node = self.graph.nodes[self.graph.histories[name].node]
        return _joined(self.past(values, name), values[node.name])[..., node.width :]

    @property
    def remembered(self) -> list[str]:
        """The histories that have a past."""
        return [name for name, history in self.graph.histories.items() if history.frames > 1]

    def carried(self, values: Tensors, histories: list[str] | None = None) -> Tensors:
        """What the next step starts from, apart from its external factors."""
        graph = self.graph
        after = {key: tensor for key, tensor in values.items() if key.startswith("#memory:")}
        after |= {
            past_key(name): self.pushed(values, name)
            for name in (self.remembered if histories is None else histories)
        }
        for name, following in reversed(graph.transitions.items()):
            if name in graph.histories:
                width = graph.nodes[name := name.removeprefix(HISTORY)].width
                if past_key(HISTORY + name) in after:
                    after[past_key(HISTORY + name)] = values[following][..., :-width]
                if name in graph.states:
                    after[name] = values[following][..., -width:]
            elif name in graph.states:
                after[name] = values[following]
        return after
