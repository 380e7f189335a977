"""A decision graph as a module. Tensors are `[batch, member, width]`, with one member where all agree."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor

from rlx.graph.coding import Limits, Prediction
from rlx.graph.logs import Logs
from rlx.graph.nodes import Ensemble, LearnedNode
from rlx.graph.spec import Graph
from rlx.graph.wiring import Wiring
from rlx.nn.inputs import Features, Tensors
from rlx.nn.network import Network
from rlx.ops.noise import Noise

Settle = Callable[[str, Prediction | Tensor], Tensor]
"""Turns a learned node's prediction, or a function's result, into the value that later nodes get."""


@dataclass(frozen=True)
class Shape:
    """What a model is built from, beside its graph, logs and networks."""

    members: int
    """In all. The first half is fitted on the first half of the logs."""
    components: int
    change: bool


class GraphModel(nn.Module):
    def __init__(
        self,
        graph: Graph,
        logs: Logs,
        experts: Mapping[str, Any],
        make_network: Callable[[str, Features], Network],
        shape: Shape,
    ) -> None:
        super().__init__()
        self.graph, self.members = graph, shape.members
        self._expert = experts.__getitem__  # Not the mapping, which a copy of the model would copy.
        self.wiring = Wiring(graph, logs)
        self.computed = [name for name, node in graph.nodes.items() if node.inputs is not None]
        self.parts = nn.ModuleList(
            LearnedNode(graph, logs, name, functools.partial(make_network, name), **vars(shape))
            if graph.nodes[name].learned
            else Limits(graph.nodes[name].columns, None)
            for name in self.computed
        )

    @property
    def learned(self) -> dict[str, LearnedNode]:
        return {
            name: part
            for name, part in zip(self.computed, self.parts, strict=True)
            if isinstance(part, LearnedNode)
        }

    def only(self, members: slice) -> Self:
        """A frozen copy with some of the members."""
        copied = copy.deepcopy(self).requires_grad_(False).eval()
        for part in copied.modules():
            if isinstance(part, Ensemble):
                part.narrow(members)
        copied.members = len(range(self.members)[members])
        return copied

    def blank_memory(self, batch: int) -> Tensors:
        device = next((buffer.device for buffer in self.buffers()), None)
        widths = {key: width for node in self.learned.values() for key, (_, width) in node.memory.items()}
        return {key: torch.zeros(batch, self.members, width, device=device) for key, width in widths.items()}

    def _apply_expert(self, name: str, inputs: Tensors) -> Tensor:
        expert, members = self._expert(name), max(values.shape[1] for values in inputs.values())
        if not expert.differentiable and isinstance(next(iter(inputs.values())), FakeTensor):
            raise TypeError(f"the expert function of '{name}' uses NumPy")
        flat = {key: values.expand(-1, members, -1).flatten(0, 1) for key, values in inputs.items()}
        return expert(flat).float().unflatten(0, (-1, members))

    def evaluate(self, values: Tensors, names: Iterable[str], settle: Settle) -> None:
        """Work these nodes out in turn, into `values`."""
        for name in names:
            part = self.parts[self.computed.index(name)]
            inputs = {each: self.wiring.read(values, each) for each in self.graph.nodes[name].inputs or ()}
            learned = isinstance(part, LearnedNode)
            values[name] = settle(
                name, part(inputs, values) if learned else part(self._apply_expert(name, inputs))
            )

    def shown(self, values: Tensors, drawing: "Drawing") -> Tensors:
        """Every node and history as `[batch, width]`, for the reward file."""
        names = (*self.graph.nodes, *self.graph.histories)
        return {name: drawing.pick(self.wiring.read(values, name))[:, 0] for name in names}


class Drawing:
    """Settles each row by the members' consensus, or by one member, and notes how far they disagree."""

    def __init__(
        self, member: Tensor | None = None, noise: Noise | None = None, latent: Iterable[str] = ()
    ) -> None:
        """`member` is one-hot, `[batch, member, 1]`. With `noise`, values are sampled."""
        self.member, self.noise, self.latent = member, noise, set(latent)
        self.spreads: dict[str, Tensor] = {}

    def pick(self, values: Tensor) -> Tensor:
        if values.shape[1] == 1:
            return values
        return (
            values.mean(1, keepdim=True)
            if self.member is None
            else (values * self.member).sum(1, keepdim=True)
        )

    def __call__(self, name: str, result: Prediction | Tensor) -> Tensor:
        if isinstance(result, Tensor):
            return self.pick(result)
        decoder = result.decoder
        if name in self.latent:
            return decoder.limits.clamp(result.mean())  # Each member gives it a meaning of its own.
        chances = None if result.log_chances is None else result.log_chances.exp()
        middle = result.middle
        spread = (middle - middle.mean(1, keepdim=True)).square()
        if chances is not None:
            spread = torch.where(
                decoder.is_category, (chances - chances.mean(1, keepdim=True)).square().sum(-1), spread
            )
        self.spreads[name] = spread.mean((1, 2))
        if self.member is None:
            agreed = result.raw(middle, None if chances is None else chances.mean(1, keepdim=True))
            return decoder.limits(torch.where(decoder.is_category, agreed[:, :1], self.pick(agreed)))
        return decoder.limits(self.pick(result.sample(self.noise) if self.noise else result.mean()))
