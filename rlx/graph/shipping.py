"""A fitted graph, or one of its nodes, in the form that is exported."""

import numpy as np
import torch
from torch import Tensor

from rlx.core.errors import InputError, suggest
from rlx.core.spaces import Arrays
from rlx.graph.model import Drawing
from rlx.graph.nodes import STEP, TRAJECTORY, Ensemble
from rlx.graph.simulator import Simulator
from rlx.graph.wiring import STARTED, past_key
from rlx.nn.inputs import Tensors
from rlx.nn.shipped import Shipped

_EXAMPLE_ROWS = 64


class ShippedGraph(Shipped):
    """One step of the members' mean. Histories, latent states and recurrent state are `state.*`."""

    def __init__(self, simulator: Simulator, node: str | None) -> None:
        super().__init__()
        graph, self.model = simulator.graph, simulator.model.only(slice(None)).cpu()
        for part in self.model.modules():
            if isinstance(part, Ensemble):
                part.looped = True
        fitted = [name for name in self.model.computed if name not in simulator.unfitted]
        if node is not None and node not in fitted:
            raise InputError(f"'{node}' is not a node that the graph works out. {suggest(node, fitted)}")
        self.names, self.latent = fitted if node is None else [node], simulator.latent
        for name in self.names:
            if name in simulator.process.experts and not simulator.process.experts[name].differentiable:
                raise InputError(
                    f"The expert function of '{name}' uses NumPy, which ONNX cannot hold. Write it with "
                    "torch."
                )
        read = list(dict.fromkeys(each for name in self.names for each in graph.nodes[name].inputs or ()))
        self.histories = [name for name in self.model.wiring.remembered if name in read]
        given = [name for name in dict.fromkeys(map(graph.source, read)) if name not in self.names]
        # A latent value has one for each member, and only the graph itself can carry those on.
        self.hidden = [
            name
            for name in given
            if name not in simulator.logs.values and (name in graph.states or name in self.latent)
        ]
        if node is not None and self.hidden:
            raise InputError(
                f"'{node}' reads the latent '{self.hidden[0]}', so it cannot run alone. Export the graph."
            )
        self.inputs = {name: name for name in given if name not in self.hidden}
        if any(graph.nodes[name].step_input for name in self.names):
            self.inputs[STEP if "step" in graph.nodes else "step"] = STEP
        if any(graph.nodes[name].traj_id for name in self.names):
            self.inputs[TRAJECTORY if "trajectory" in graph.nodes else "trajectory"] = TRAJECTORY
        self.state = {f"state.{name}": name for name in self.hidden}
        self.state |= {f"state.{name}": past_key(name) for name in self.histories}
        for name in set(self.names) & self.model.learned.keys():
            self.state |= {
                f"state.{name}.{part[6:]}": key for key, (part, _) in self.model.learned[name].memory.items()
            }
        self.state = dict(sorted(self.state.items()))
        latent_pasts = [
            past_key(k)
            for k in self.histories
            if graph.histories[k].node not in simulator.logs.values and self.latent
        ]
        self.wide = {
            key
            for key in self.state.values()
            if key in (*self.hidden, *latent_pasts) or key.startswith("#memory:")
        }

    def example(self, simulator: Simulator) -> Arrays:
        """Logged rows, half of them as an episode's first."""
        recording = simulator.process.recording
        rows = np.linspace(0, len(simulator.logs) - 1, _EXAMPLE_ROWS).astype(int)
        values = simulator.at_rows(rows)
        values |= recording.start(rows) | recording.clock(rows)
        values |= {key: zeros[:, 0].numpy() for key, zeros in self.model.blank_memory(len(rows)).items()}
        found = {name: values[key] for name, key in self.inputs.items()}
        found |= {
            name: np.tile(values[key], self.model.members if key in self.wide else 1)
            for name, key in self.state.items()
        }
        started = np.arange(len(rows), dtype=np.float32)[:, None] % 2
        return found | ({"state.started": started} if self.histories else {})

    def forward(self, given: Tensors, scores: Tensor | None = None) -> Tensors:
        model, drawing = self.model, Drawing(latent=self.latent)
        values = {key: given[name][:, None] for name, key in self.inputs.items()}
        for name, key in self.state.items():
            values[key] = given[name].unflatten(1, (model.members if key in self.wide else 1, -1))
        if self.histories:
            values[STARTED] = given["state.started"][:, None]
        model.evaluate(values, self.names, drawing)
        outputs = {name: drawing.pick(values[name])[:, 0] for name in self.names}
        if len(self.names) > 1:
            after = model.wiring.carried(values, self.histories)
        else:
            after = values | {past_key(name): model.wiring.pushed(values, name) for name in self.histories}
        for name, key in self.state.items():
            outputs[f"next_{name}"] = (
                after[key].expand(-1, model.members, -1) if key in self.wide else after[key]
            ).flatten(1)
        return outputs | (
            {"next_state.started": torch.ones_like(given["state.started"])} if self.histories else {}
        )
