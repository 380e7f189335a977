"""A learned node: an ensemble of one network plugin, run as batched matmuls."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from rlx.graph.coding import Decoder, Encoder, Prediction
from rlx.graph.logs import Logs
from rlx.graph.spec import NEXT, Graph
from rlx.nn.inputs import Feature, Features, Tensors
from rlx.nn.layers import linear
from rlx.nn.network import Network
from rlx.nn.recurrent import recurrent_layers, state_widths

STEP, TRAJECTORY = "#step", "#trajectory"
"""Beside the nodes, a step's values hold these two, and keys that begin with `#past:` and `#memory:`."""


class _Member(nn.Module):
    def __init__(self, network: Network, vectors: Features, outputs: int) -> None:
        super().__init__()
        self.network, self.vectors = network, list(vectors)
        for number, layer in enumerate(recurrent_layers(network)):
            layer.number = number
        self.state = state_widths(network)
        # The inputs also reach the output directly: most processes are nearly linear over one step.
        self.last = linear(
            network.width + sum(each.flat_width for each in vectors.values()), outputs, gain=0.01
        )

    def forward(self, inputs: Tensors) -> Tensors:
        inputs = dict(inputs)
        outputs = self.last(torch.cat([self.network(inputs), *(inputs[name] for name in self.vectors)], 1))
        return {"outputs": outputs} | {name: inputs[f"next_{name}"] for name in self.state}


class Ensemble(nn.Module):
    """Copies of a module whose parameters are stacked. Tensors are `[batch, member, ...]`."""

    def __init__(self, make: Callable[[], nn.Module], count: int) -> None:
        super().__init__()
        members = [make() for _ in range(count)]
        self.module, self.count, self.looped = members[0], count, False
        self._replace(lambda name, _: torch.stack([member.get_parameter(name) for member in members]))

    def _replace(self, new: Callable[[str, Tensor], Tensor]) -> None:
        for name, weights in list(self.module.named_parameters()):
            owner, _, last = name.rpartition(".")
            made = nn.Parameter(new(name, weights).detach().clone(), weights.requires_grad)
            setattr(self.module.get_submodule(owner), last, made)

    def narrow(self, members: slice) -> None:
        self._replace(lambda _, weights: weights[members])
        self.count = len(range(self.count)[members])

    def forward(self, inputs: Tensors) -> Tensors:
        def call(weights: Tensors, given: Tensors) -> Tensors:
            return functional_call(self.module, weights, (given,))

        weights: Tensors = dict(self.module.named_parameters())
        inputs = {name: values.expand(-1, self.count, -1) for name, values in inputs.items()}
        if not self.looped:
            return vmap(call, (0, 1), 1)(weights, inputs)
        # The ONNX exporter does not take vmap.
        results = [
            call(
                {name: w[member] for name, w in weights.items()},
                {name: v[:, member] for name, v in inputs.items()},
            )
            for member in range(self.count)
        ]
        return {name: torch.stack([result[name] for result in results], 1) for name in results[0]}


def whole(graph: Graph, logs: Logs, name: str) -> np.ndarray | None:
    """The values of a node or of a whole history, if it has data."""
    history = graph.histories.get(name)
    if history is None or history.node not in logs.values:
        return logs.values.get(name)
    return np.hstack(
        [logs.past(history.node, np.arange(len(logs)), history.frames - 1), logs.values[history.node]]
    )


class LearnedNode(nn.Module):
    longest: Tensor

    def __init__(
        self,
        graph: Graph,
        logs: Logs,
        name: str,
        make_network: Callable[[Features], Network],
        members: int,
        components: int,
        change: bool,
    ) -> None:
        super().__init__()
        node = self.node = graph.nodes[name]
        self.inputs = list(node.inputs or ())
        encoders, vectors = [], {}
        for each in self.inputs:
            history = graph.histories.get(each)
            source, frames = (history.node, history.kept) if history else (each, 1)
            encoders.append(Encoder(graph.nodes[source].columns, logs.values.get(source), frames))
            vectors[each] = Feature("vector", (encoders[-1].width,), rows=frames if history else 0)
        self.encoders = nn.ModuleList(encoders)
        self.register_buffer("longest", torch.tensor(float((logs.ends - logs.starts).max())))
        if node.step_input:
            vectors[STEP] = Feature("vector", (1,))
        self.trajectories = len(logs.ends) if node.traj_id else 0
        features = vectors | (
            {TRAJECTORY: Feature("categories", (1,), (len(logs.ends),))} if node.traj_id else {}
        )

        before = name.removeprefix(NEXT)
        steps_on = graph.transitions.get(before) == name and before in self.inputs
        self.base = before if change and steps_on and len(graph.columns(before)) == node.width else None
        self.latent = name not in logs.values
        base = whole(graph, logs, self.base) if self.base else None
        if self.base and base is None:
            base = np.zeros((1, node.width))
        self.decoder = Decoder(node.columns, logs.values.get(name), base, components)
        self.ensemble = Ensemble(
            lambda: _Member(make_network(features), vectors, self.decoder.width), members
        )
        state: dict[str, int] = self.ensemble.module.state  # type: ignore[assignment]
        self.memory = {f"#memory:{name}:{part}": (part, width) for part, width in state.items()}

    def forward(self, inputs: Tensors, values: Tensors) -> Prediction:
        """A recurrent network's state is read from `values`, and replaced there."""
        given = {
            name: encoder(inputs[name]) for name, encoder in zip(self.inputs, self.encoders, strict=True)
        }
        if self.node.step_input:
            given[STEP] = 4 * values[STEP] / self.longest - 2
        if self.trajectories:
            given[TRAJECTORY] = values[TRAJECTORY].long().clamp(0, self.trajectories - 1)
        results = self.ensemble(given | {part: values[key] for key, (part, _) in self.memory.items()})
        values.update({key: results[part] for key, (part, _) in self.memory.items()})
        return Prediction(self.decoder, results["outputs"], inputs[self.base] if self.base else None)
