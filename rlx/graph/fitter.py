"""What an agent that fits a graph provides, and what all such agents share."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rlx.core.errors import InputError
from rlx.core.memory import MemorySpec
from rlx.core.spaces import Arrays, Layout
from rlx.graph.coding import Prediction, moments
from rlx.graph.model import Shape
from rlx.graph.nodes import STEP, whole
from rlx.graph.process import Process
from rlx.graph.simulator import Simulator
from rlx.graph.spec import NEXT
from rlx.graph.windows import Recording
from rlx.nn.agent import Agent
from rlx.nn.inputs import Tensors

Settling = Callable[[Tensors, str, Prediction | Tensor], Tensor]
"""A `Settle` that first gets the step's logged values."""

_CHECKED_WINDOWS, _LEAST_GAIN = 1024, 1e-3
_POINT_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": F.mse_loss,
    "mae": F.l1_loss,
    "huber": F.smooth_l1_loss,
}


@dataclass(frozen=True, kw_only=True)
class WindowSpec(MemorySpec):
    """What a fit's memory is built from."""

    recording: Recording
    members: int
    horizon: int


def part_of(fields: Tensors, part: str) -> Tensors:
    return {name.partition("/")[2]: values for name, values in fields.items() if name.startswith(f"{part}/")}


def masked_mean(values: list[Tensor], mask: Tensor) -> Tensor:
    """For each member, over time and batch. Both are `[time, batch, member]`."""
    return (torch.stack(values) * mask).sum((0, 1)) / mask.sum((0, 1)).clamp(min=1)


def settled(result: Prediction | Tensor) -> Tensor:
    return result.decoder.limits.clamp(result.mean()) if isinstance(result, Prediction) else result


@dataclass
class Errors:
    """By node, each `[member]`."""

    nll: Tensors
    """Of one step from logged inputs."""
    one_step: Tensors
    """The same as the node's own loss, to train on."""
    rollout: Tensors
    """The squared error of a state after steps on its own predictions, for each step taken."""


class Fitter(Agent):
    """Trains `model`. For each node and member, `kept` holds the weights that did best on held-out data."""

    best: Tensor
    stale: Tensor

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return "it fits a simulator to logs, with `rlx fit`"

    def __init__(self, config: Any, process: Process, network: dict[str, Any]) -> None:
        super().__init__(config, process)  # type: ignore[arg-type]
        shape = Shape(2 * config.members, config.components, config.predict == "change")
        self.simulator = Simulator(process, {"": network} | config.networks, shape)
        self.graph, self.recording = process.graph, process.recording
        self.kept = self.simulator.model
        self.model = copy.deepcopy(self.kept)
        self.kept.requires_grad_(False)
        self.trained = [name for name in self.model.learned if not self.graph.nodes[name].freeze]
        for name in self.model.learned.keys() - self.trained:
            self.model.learned[name].requires_grad_(False)
        if not self.trained or not self.recording.usable:
            raise InputError(
                "The graph has nothing to fit: it needs a learned node that is not frozen, and data."
            )
        for name, rows in self.recording.usable.items():
            if name in self.trained and not all(rows[self.recording.half == half].any() for half in (0, 1)):
                raise InputError(f"'{name}' and its inputs are logged together in too few rows to fit it.")
        # Buffers, so that fits of one graph share a compilation whatever their logs.
        self.scored = list(self.recording.usable)
        for position, name in enumerate(self.scored):
            self.register_buffer(f"unit{position}", self._spread(process, name), persistent=False)
        unlogged = {
            *self.graph.states,
            *map(self.graph.source, self.graph.histories),
        } - process.logs.values.keys()
        self._remembers = bool(unlogged or self.model.blank_memory(1))
        self.register_buffer("best", torch.full((len(self.trained), shape.members), torch.inf))
        self.register_buffer("stale", torch.zeros((), dtype=torch.int64))
        held_out = [self.recording.rows_of(half) for half in (1, 0)]
        picks = np.random.default_rng(0).random(min(_CHECKED_WINDOWS, max(map(len, held_out))))
        rows = np.stack([rows[(picks * len(rows)).astype(int)] for rows in held_out], 1)
        self._checked: Arrays = self.recording.windows(rows.repeat(config.members, 1), config.horizon)

    def _spread(self, process: Process, name: str) -> Tensor:
        """The unit of a node's errors: for a transition, the spread of its change."""
        values, before = process.logs.values[name], name.removeprefix(NEXT)
        base = whole(self.graph, process.logs, before) if self.graph.transitions.get(before) == name else None
        spread = moments(self.graph.nodes[name].columns, values if base is None else values - base)[1]
        return torch.tensor(spread, dtype=torch.float32)

    def unit(self, name: str) -> Tensor:
        return getattr(self, f"unit{self.scored.index(name)}")

    def carry_over(self, earlier: Simulator | None) -> list[str]:
        carried = self.simulator.carry_over(earlier) if earlier else []
        for name in self.model.learned.keys() - {*self.trained, *carried}:
            raise InputError(
                f"'{name}' is frozen, so it must come from an earlier fit. Give init_from=RUN, where it "
                "has the "
                "same inputs, columns and network settings."
            )
        self.model.load_state_dict(self.kept.state_dict())
        return carried

    def play(self, fields: Tensors, names: list[str], settle: Settling, fed_back: bool) -> list[Tensors]:
        """Work out `names` at each step of the windows. All else is as logged, but for `fed_back` states."""
        model, series, seen = self.model, part_of(fields, "value"), []
        values = part_of(fields, "start") | model.blank_memory(series[STEP].shape[1])
        own = {*names, *(self.graph.states if fed_back else ())}
        for step in range(len(series[STEP])):
            logged = {name: each[step] for name, each in series.items()}
            # A logged past would overrule one that has been simulated.
            values |= {
                k: v for k, v in logged.items() if k not in own and not (fed_back and k.startswith("#past:"))
            }
            model.evaluate(values, names, functools.partial(settle, logged))
            seen.append(values)
            values = model.wiring.carried(values)
        return seen

    def _gaps(self, name: str, value: Tensor, target: Tensor) -> Tensor:
        counted = [float(column.fit and not column.values) for column in self.graph.nodes[name].columns]
        return ((value - target) * (value.new_tensor(counted) / self.unit(name))).square()

    def _one_step_errors(self, fields: Tensors) -> tuple[Tensors, Tensors]:
        usable, found = part_of(fields, "usable"), defaultdict(list)
        if not self._remembers:  # Then no step depends on another, and all go through as one.
            fields = {k: v.flatten(0, 1)[None] for k, v in fields.items() if k.startswith("value/")}
            usable = {name: flags.flatten(0, 1)[None] for name, flags in usable.items()}

        def settle(logged: Tensors, name: str, result: Prediction | Tensor) -> Tensor:
            if name not in logged:
                return settled(result)
            if isinstance(result, Prediction):
                losses = self._learned_losses(name, result, logged[name])
            else:
                losses = (self._gaps(name, result, logged[name]),) * 2
            found[name].append([each.mean(-1) for each in losses])
            return logged[name]

        self.play(fields, self.model.computed, settle, fed_back=False)
        nll, loss = (
            {k: masked_mean([each[i] for each in v], usable[k]) for k, v in found.items()} for i in (0, 1)
        )
        return nll, loss

    def _rollout_errors(self, fields: Tensors) -> Tensors:
        graph = self.graph
        found: dict[str, list[Tensor]] = defaultdict(list)
        # Decisions and other readings are replayed, since their noise is part of what happened.
        replayed = (self.model.learned.keys() & set(self.scored)) - set(graph.transitions.values())

        def settle(logged: Tensors, name: str, result: Prediction | Tensor) -> Tensor:
            if name in logged and name in graph.transitions.values():
                value = result.mean() if isinstance(result, Prediction) else result
                found[name].append(self._gaps(name, value, logged[name]).mean(-1) / (1 + len(found[name])))
            return settled(result)

        self.play(
            fields, [name for name in self.model.computed if name not in replayed], settle, fed_back=True
        )
        return {name: masked_mean(errors, fields["unbroken"]) for name, errors in found.items()}

    def errors(self, fields: Tensors) -> Errors:
        return Errors(*self._one_step_errors(fields), self._rollout_errors(fields))

    def _learned_losses(self, name: str, prediction: Prediction, target: Tensor) -> tuple[Tensor, Tensor]:
        nll, decoder = -prediction.log_prob(target), prediction.decoder
        if (point := _POINT_LOSSES.get(self.graph.nodes[name].loss)) is None:
            # Weighting by the spread keeps hard rows from passing for noise (Seitzer et al. 2022).
            spread = prediction.log_stds.detach().exp().mean(-1)
            return nll, nll * torch.where(decoder.is_category, 1, spread / spread.mean(0, keepdim=True))
        standard = prediction.standard(target).detach()
        loss = point(prediction.middle, standard, reduction="none")
        # The likelihood still fits the spread, round a mean that it cannot move.
        held = copy.copy(prediction)
        held.means = prediction.means.detach()
        return nll, torch.where(decoder.is_category, nll, loss * decoder.fitted - held.log_prob(target))

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Keep the weights that have improved on held-out data. Gives the scores of those that are kept."""
        errors = self.errors(
            {name: torch.as_tensor(v, device=self.best.device) for name, v in self._checked.items()}
        )
        by_node = {name: nll + errors.rollout.get(name, 0) for name, nll in errors.nll.items()}
        total = torch.stack(list(by_node.values())).sum(0)
        # A latent node means something only to the nodes that it was trained with, so they are kept together.
        together = bool(self.simulator.latent)
        scores = torch.stack([total if together else by_node[name] for name in self.trained])
        for name, better in zip(self.trained, scores < self.best, strict=True):
            pairs = zip(
                self.kept.learned[name].parameters(), self.model.learned[name].parameters(), strict=True
            )
            for kept, live in pairs:
                kept[better] = live[better]
        self.stale.add_(1).mul_(~(scores < self.best - _LEAST_GAIN).any())
        self.best.copy_(torch.fmin(self.best, scores))
        found = {f"nll/{name}": nll.mean() for name, nll in errors.nll.items() if name in self.model.learned}
        found |= {f"rollout/{name}": error.mean() for name, error in errors.rollout.items()}
        return {"return": self.score} | {name: value.item() for name, value in found.items()}

    @property
    def score(self) -> float:
        """Minus the held-out loss of the kept weights."""
        by_node = self.best.mean(1)
        counted = [row for row, name in enumerate(self.trained) if name in self.graph.metric_nodes]
        return -float(by_node[0] if self.simulator.latent else by_node[counted or slice(None)].sum())

    @property
    def stalled(self) -> bool:
        return self.config.patience is not None and int(self.stale) >= self.config.patience
