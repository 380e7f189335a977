"""The nodes that a controller decides: what it sees, what it may do, and its exported form."""

from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.errors import InputError, suggest
from rlx.core.spaces import Arrays, Layout
from rlx.graph.coding import Limits, bounds, keep
from rlx.graph.logs import Logs
from rlx.graph.spec import Graph
from rlx.graph.wiring import STARTED, Wiring, past_key
from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy
from rlx.nn.shipped import Shipped, ShippedPolicy

Rate = float | dict[str, float | tuple[float, ...]] | None


def after(graph: Graph, names: Sequence[str]) -> list[str]:
    """The nodes that depend on any of these within a step."""
    reached = list(names)
    for name in graph.nodes:
        if name not in reached and set(graph.needs(name)) & set(reached):
            reached.append(name)
    return reached[len(names) :]


def _check(graph: Graph, logs: Logs, names: Sequence[str]) -> None:
    fitting = [
        k
        for k, node in graph.nodes.items()
        if node.inputs and k not in graph.transitions.values() and k in logs.values
    ]
    if not names:
        raise InputError("env.control is empty. Name the node that is the action.")
    for name in names:
        if name not in fitting:
            raise InputError(
                f"env.control={name} must be a logged node with inputs in the graph, and no `next_` one. "
                + (suggest(name, fitting) if fitting else "List what the controller sees as its inputs.")
            )


class Controls(nn.Module):
    """The action is a Box of their numbers, a (Multi)Discrete of their categories, or a Dict of both."""

    rate: Tensor
    choices: Tensor
    order: Tensor

    def __init__(self, graph: Graph, logs: Logs, names: Sequence[str], rate: Rate) -> None:
        super().__init__()
        _check(graph, logs, names)
        self.graph, self.names = graph, list(dict.fromkeys(names))
        self.widths = [graph.nodes[name].width for name in self.names]
        self.seen = self._seen(logs)
        needed = {each for name in self.names for each in graph.needs(name)} - set(self.names)
        for name in reversed(graph.nodes):
            needed |= set(graph.needs(name) if name in needed else ())
        computed = [k for k, node in graph.nodes.items() if node.inputs is not None and k not in self.names]
        self.earlier, self.later = ([k for k in computed if (k in needed) == side] for side in (True, False))
        """The nodes to work out before the controller acts, and those that wait for it."""
        sizes = {name: len(graph.columns(name)) for name in self.seen}
        self.observations = Layout(
            spaces.Dict({k: spaces.Box(-np.inf, np.inf, (n,)) for k, n in sizes.items()}), "obs"
        )

        self.columns = columns = [column for name in self.names for column in graph.nodes[name].columns]
        logged = np.hstack([logs.values[name] for name in self.names])
        self.limits, (low, high) = Limits(columns, logged), bounds(columns, logged)
        self.is_number = is_number = np.array([not column.values for column in columns])
        values = [column.values for column in columns if column.values]
        parts: dict[str, spaces.Space] = (
            {"numbers": spaces.Box(low[is_number], high[is_number])} if is_number.any() else {}
        )
        if values:
            counts = [len(each) for each in values]
            parts["choices"] = (
                spaces.Discrete(counts[0]) if len(counts) == 1 else spaces.MultiDiscrete(counts)
            )
        self.actions = Layout(spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values())), "action")
        self.leaf = {part: "action" + f".{part}" * (len(parts) > 1) for part in parts}
        self.most = max(map(len, values), default=0)
        table = np.array([[*each, *[each[0]] * (self.most - len(each))] for each in values], float)
        self.limited = rate is not None
        order = np.argsort(np.argsort(~is_number, kind="stable"))
        keep(self, choices=table, order=order, rate=self._rates(rate, self.limits.pitch.numpy()))

    def _seen(self, logs: Logs) -> list[str]:
        graph, unknown = self.graph, set(after(self.graph, self.names))
        seen = []
        for name in dict.fromkeys(
            each for control in self.names for each in graph.nodes[control].inputs or ()
        ):
            history = graph.histories.get(name)
            node = graph.source(name)
            if node in self.names and (history is None or history.has_present):
                continue  # One control reads another, and both are decided together.
            if node in unknown or node not in logs.values:
                raise InputError(
                    f"The controller reads '{name}', which is not measured before it acts. Take that out "
                    "of its "
                    "inputs, in a graph file of its own: env.graph=FILE."
                )
            seen.append(name)
        return seen

    def _rates(self, rate: Rate, pitch: np.ndarray) -> np.ndarray:
        by_node = (
            rate if isinstance(rate, dict) else dict.fromkeys(self.names, np.inf if rate is None else rate)
        )
        for name in by_node.keys() - set(self.names):
            raise InputError(
                f"env.rate_limit names '{name}', which is not a control. {suggest(name, self.names)}"
            )
        parts = [np.atleast_1d(by_node.get(name, np.inf)) for name in self.names]
        if any(len(part) not in (1, width) for part, width in zip(parts, self.widths, strict=True)):
            raise InputError(
                "env.rate_limit needs one number for each control node, or one for each of its columns."
            )
        rates = np.concatenate(
            [np.resize(part, width) for part, width in zip(parts, self.widths, strict=True)]
        )
        rates = np.where(self.is_number, rates, np.inf)
        if self.limited and np.isinf(rates).all():
            raise InputError(
                "env.rate_limit applies to numbers, and these controls are categories. Remove it."
            )
        # On a grid only whole notches count, or rounding could pass the limit.
        notched = np.floor(rates / np.where(pitch > 0, pitch, 1) + 1e-4) * np.where(pitch > 0, pitch, 1)
        if ((rates := np.where(pitch > 0, notched, rates)) == 0).any():
            raise InputError(
                "env.rate_limit is less than one notch of a discrete column, which could never move."
            )
        return rates

    def forward(self, actions: Tensors, previous: Tensor | None) -> Tensor:
        """All the controls' columns in raw units, within their bounds and the rate limit."""
        parts = [actions[self.leaf["numbers"]].float()] if "numbers" in self.leaf else []
        if self.most:
            picked = actions[self.leaf["choices"]].reshape(-1, len(self.choices), 1)
            parts.append((self.choices * (picked == torch.arange(self.most, device=picked.device))).sum(-1))
        values = parts[0] if len(parts) == 1 else torch.cat(parts, 1)[:, self.order]
        if self.limited and previous is not None:
            values = torch.minimum(torch.maximum(values, previous - self.rate), previous + self.rate)
        return self.limits(values)

    def by_node(self, columns: Tensor) -> Tensors:
        return dict(zip(self.names, columns.split(self.widths, -1), strict=True))

    def as_actions(self, values: Arrays) -> Arrays:
        """The action leaves that would give these values of the controls."""
        columns, found = np.hstack([values[name] for name in self.names]), {}
        if "numbers" in self.leaf:
            found[self.leaf["numbers"]] = self.limits.clamp(torch.from_numpy(columns)).numpy()[
                :, self.is_number
            ]
        if self.most:
            picked = (columns[:, ~self.is_number, None] == self.choices.cpu().numpy()).argmax(-1)
            found[self.leaf["choices"]] = picked[:, 0] if picked.shape[1] == 1 else picked
        return found

    @property
    def remembered(self) -> list[str]:
        """The histories that the controller must keep."""
        return [
            name
            for name in self.seen
            if name in self.graph.histories and self.graph.histories[name].frames > 1
        ]

    @property
    def measured(self) -> list[str]:
        """The nodes whose current values it must be told."""
        nodes = (
            self.graph.histories[name].node if name in self.graph.histories else name for name in self.seen
        )
        return [name for name in dict.fromkeys(nodes) if name not in self.names]


class Controller(Shipped):
    """A policy with tensors named after nodes, which keeps its own histories and its rate limit."""

    def __init__(self, policy: Policy, controls: Controls, wiring: Wiring) -> None:
        super().__init__()
        self.policy, self.controls, self.wiring = ShippedPolicy(policy), controls, wiring
        self.repeatable = self.policy.repeatable
        graph = controls.graph
        self.state = {
            f"state.{k}": (graph.histories[k].frames - 1) * graph.nodes[graph.histories[k].node].width
            for k in controls.remembered
        }
        if controls.limited:
            self.state["state.previous"] = sum(controls.widths)
        if self.state:
            self.state["state.started"] = 1
        self.state |= policy.state

    def forward(self, given: Tensors, scores: Tensor | None = None) -> Tensors:
        controls, wiring = self.controls, self.wiring
        values = {name: given[name][:, None] for name in controls.measured}
        values |= {past_key(name): given[f"state.{name}"][:, None] for name in controls.remembered}
        if "state.started" in self.state:
            values[STARTED] = given["state.started"][:, None]
        obs = {f"obs.{name}": wiring.read(values, name)[:, 0] for name in controls.seen}
        results = self.policy(obs | {name: given[name] for name in self.policy.policy.state}, scores)
        chosen = controls(results, None)
        if controls.limited:
            chosen = torch.where(
                given["state.started"] > 0, controls(results, given["state.previous"]), chosen
            )
        outputs = controls.by_node(chosen)
        values |= {name: value[:, None] for name, value in outputs.items()}
        outputs |= {f"next_state.{name}": wiring.pushed(values, name)[:, 0] for name in controls.remembered}
        if controls.limited:
            outputs["next_state.previous"] = chosen.clone()
        if "state.started" in self.state:
            outputs["next_state.started"] = torch.ones_like(given["state.started"])
        leaves = {leaf.name for leaf in controls.actions}
        return outputs | {name: value for name, value in results.items() if name not in leaves}
