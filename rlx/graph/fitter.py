"""What an agent that fits a graph provides, and what all such agents share."""

import copy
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
from rlx.graph.nodes import STEP, TRAJECTORY, logged
from rlx.graph.process import Process
from rlx.graph.simulator import Simulator
from rlx.graph.spec import NEXT
from rlx.graph.windows import Recording
from rlx.nn.agent import Agent
from rlx.nn.inputs import Tensors

_CHECKED_WINDOWS = 1024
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
        self.spreads = {name: self._spread(process, name) for name in self.recording.usable}
        self.register_buffer("best", torch.full((len(self.trained), shape.members), torch.inf))
        self.register_buffer("stale", torch.zeros((), dtype=torch.int64))
        held_out = [self.recording.rows_of(half) for half in (1, 0)]
        picks = np.random.default_rng(0).random(min(_CHECKED_WINDOWS, max(map(len, held_out))))
        rows = np.stack([rows[(picks * len(rows)).astype(int)] for rows in held_out], 1)
        self._checked: Arrays = self.recording.windows(rows.repeat(config.members, 1), config.horizon)

    def _spread(self, process: Process, name: str) -> list[float]:
        """The unit of a node's errors: for a transition, the spread of its change."""
        values, before = process.logs.values[name], name.removeprefix(NEXT)
        base = (
            logged(self.graph, process.logs, before) if self.graph.transitions.get(before) == name else None
        )
        return moments(self.graph.nodes[name].columns, values if base is None else values - base)[1].tolist()

    def carry_over(self, earlier: Simulator | None) -> list[str]:
        carried = self.simulator.carry_over(earlier) if earlier else []
        for name in self.model.learned.keys() - {*self.trained, *carried}:
            raise InputError(
                f"'{name}' is frozen, so it must come from an earlier fit. Give init_from=RUN, where it has the "
                "same inputs, columns and network settings."
            )
        self.model.load_state_dict(self.kept.state_dict())
        return carried

    def errors(self, fields: Tensors) -> Errors:
        """Go through a batch of windows twice at once: on logged inputs, and with states fed back."""
        graph, model, size = self.graph, self.model, fields["unbroken"].shape[1]
        series = {name: torch.cat([v, v], 1) for name, v in part_of(fields, "value").items()}
        values = {
            name: torch.cat([v, v]) for name, v in part_of(fields, "start").items()
        } | model.blank_memory(2 * size)
        free = (torch.arange(2 * size, device=self.best.device) >= size)[:, None, None]
        found: dict[str, dict[str, list[Tensor]]] = {"nll": {}, "one_step": {}, "rollout": {}}
        now: Tensors = {}

        def note(kind: str, name: str, errors: Tensor) -> None:
            found[kind].setdefault(name, []).append(errors.mean(-1))

        def settle(name: str, result: Prediction | Tensor) -> Tensor:
            learned = isinstance(result, Prediction)
            value = result.mean() if isinstance(result, Prediction) else result
            if name in now:
                gaps = (value - now[name]) / value.new_tensor(self.spreads[name])
                nll = loss = gaps.square()
                if isinstance(result, Prediction):
                    nll, loss = self._learned_losses(name, result, now[name])
                    gaps = gaps * (result.decoder.fitted & ~result.decoder.is_category)
                note("nll", name, nll[:size])
                note("one_step", name, loss[:size])
                if name in graph.transitions.values():
                    note("rollout", name, gaps[size:].square() / len(found["nll"][name]))
            if isinstance(result, Prediction):
                value = result.decoder.limits.clamp(value)
            if name not in now:
                return value
            # Decisions and other readings are replayed, since their noise is part of what happened.
            return (
                now[name]
                if learned and name not in graph.transitions.values()
                else value.where(free, now[name])
            )

        for step in range(len(fields["unbroken"])):
            now = {name: each[step] for name, each in series.items()}
            values |= {name: now[name] for name in (*graph.externals, STEP, TRAJECTORY)}
            values |= {name: values[name].where(free, now[name]) for name in graph.states if name in now}
            model.evaluate(values, model.computed, settle)
            values = model.wiring.carried(values)
        masks = {"nll": part_of(fields, "usable"), "rollout": dict.fromkeys(graph.nodes, fields["unbroken"])}
        return Errors(
            **{
                kind: {
                    name: masked_mean(v, masks.get(kind, masks["nll"])[name]) for name, v in by_node.items()
                }
                for kind, by_node in found.items()
            }
        )

    def _learned_losses(self, name: str, prediction: Prediction, target: Tensor) -> tuple[Tensor, Tensor]:
        nll, decoder = -prediction.log_prob(target), prediction.decoder
        if (point := _POINT_LOSSES.get(self.graph.nodes[name].loss)) is None:
            # Weighting by the spread keeps hard rows from being explained away as noise (Seitzer et al. 2022).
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
        self.stale.copy_(0 if (scores < self.best - 1e-3).any() else self.stale + 1)
        self.best.copy_(torch.fmin(self.best, scores))
        found = {f"nll/{name}": nll.mean() for name, nll in errors.nll.items() if name in self.model.learned}
        found |= {f"rollout/{name}": error.mean() for name, error in errors.rollout.items()}
        return {"return": self.score} | {name: value.item() for name, value in found.items()}

    @property
    def score(self) -> float:
        """Minus the held-out loss of the kept weights."""
        by_node = self.best.mean(1)
        return -float(by_node[0] if self.simulator.latent else by_node.sum())

    @property
    def stalled(self) -> bool:
        return self.config.patience is not None and int(self.stale) >= self.config.patience
