"""The two ways of fitting a graph, and the memory that feeds them."""

from collections.abc import Iterator
from dataclasses import field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.core import (
    AgentConfig,
    Arrays,
    Count,
    InputError,
    Memory,
    NonNegative,
    Range,
    Settings,
    Width,
    register,
    settings,
)
from rlx.graph import Encoder, Ensemble, Fitter, Prediction, Process, WindowSpec, part_of
from rlx.nn import Batch, Loss, Objective, Tensors
from rlx.ops import Noise


@settings
class LikelihoodConfig(AgentConfig):
    replays: ClassVar[bool] = True

    gamma: float = 1.0  # A fit has no rewards to discount.
    members: Annotated[int, Range(ge=2, le=32)]
    components: Annotated[int, Range(ge=1, le=32)]
    predict: Literal["change", "value"]
    horizon: Annotated[int, Range(ge=1, le=64)]
    rollout_coef: NonNegative
    patience: Count | None
    networks: dict[str, dict[str, Any]] = field(default_factory=dict)

    def plan(self, rows: int) -> tuple[int, int]:
        return self.batch_size, rows


@settings
class AdversarialConfig(LikelihoodConfig):
    adversarial_coef: NonNegative
    judge_width: Width


@register("likelihood")
class Likelihood(Fitter):
    """Fits a graph by the likelihood of each step, and then by the error of its own rollouts too."""

    Config = LikelihoodConfig

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.model])]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        errors = self.errors(vars(batch))
        nll, one_step, rollout = (
            torch.stack([self.best.new_zeros(()), *(each.mean() for each in part.values())]).sum()
            for part in (errors.nll, errors.one_step, errors.rollout)
        )
        return one_step + self.hp.rollout_coef * rollout, {"nll": nll, "rollout": rollout}


class Judge(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1)
        )

    def forward(self, inputs: Tensors) -> Tensors:
        return {"logit": self.layers(inputs["steps"])}


@register("adversarial")
class Adversarial(Likelihood):
    """Fits a graph so that a judge cannot tell the steps of its sampled rollouts from logged ones."""

    Config = AdversarialConfig  # type: ignore[assignment]

    def __init__(self, config: AdversarialConfig, process: Process, network: dict[str, Any]) -> None:
        super().__init__(config, process, network)
        graph, logged = process.graph, process.logs.values
        self.shown = [name for name in graph.nodes if name in logged]
        self.changes = {after: before for before, after in graph.transitions.items() if before in logged}
        self.encoders = nn.ModuleList(Encoder(graph.nodes[name].columns, logged[name]) for name in self.shown)
        width = sum(encoder.width for encoder in self.encoders)  # type: ignore[misc]
        width += sum(graph.nodes[name].width for name in self.changes)
        self.judges = Ensemble(lambda: Judge(width, config.judge_width), self.model.members)

    def objectives(self) -> list[Objective]:
        return [Objective(self.judge_loss, [self.judges]), Objective(self.loss, [self.model])]

    def logits(self, series: Tensors) -> Tensor:
        """How much each step, `[time, batch, member]`, looks logged."""
        parts = [encoder(series[name]) for name, encoder in zip(self.shown, self.encoders, strict=True)]
        for after, before in self.changes.items():
            parts.append((series[after] - series[before]) / self.unit(after))
        steps = torch.cat(parts, -1)
        return self.judges({"steps": steps.flatten(0, 1)})["logit"].reshape(steps.shape[:3])

    def sampled(self, fields: Tensors, noise: Noise) -> Tensors:
        """A rollout from each window's start, in which every node is drawn from the model."""

        def settle(logged: Tensors, name: str, result: Prediction | Tensor) -> Tensor:
            if isinstance(result, Tensor):
                return result
            drawn = result.sample(noise) if name in logged else result.mean()
            return drawn + (result.decoder.limits(drawn) - drawn).detach()

        seen = self.play(fields, self.model.computed, settle, fed_back=True)
        return {name: torch.stack([each[name] for each in seen]) for name in self.shown}

    def judge_loss(self, batch: Batch, noise: Noise) -> Loss:
        fields = vars(batch)
        with torch.no_grad():
            sampled = self.sampled(fields, noise)
        errors = F.softplus(self.logits(sampled)) + F.softplus(-self.logits(part_of(fields, "value")))
        loss = (errors * fields["unbroken"]).mean()
        return loss, {"judge": loss}

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        # The likelihood stays in, as it alone has a gradient for categories.
        loss, reported = super().loss(batch, noise)
        fooling = (F.softplus(-self.logits(self.sampled(vars(batch), noise))) * batch.unbroken).mean()
        return loss + self.hp.adversarial_coef * fooling, reported | {"adversarial": fooling}


@register("windows")
class Windows(Memory):
    """Short stretches of the logs, for `rlx fit`. Each member of the ensemble draws from its own half."""

    replays = True

    def __init__(self, config: Settings, spec: WindowSpec, rng: np.random.Generator) -> None:
        super().__init__(config, spec, rng)
        if not isinstance(spec, WindowSpec):
            raise InputError("memory=windows is for `rlx fit`. Use memory=replay.")
        self.spec: WindowSpec = spec
        self.halves = [spec.recording.rows_of(half) for half in (0, 1)]

    def add(self, chunk: Arrays) -> None:
        raise NotImplementedError("the logs are all that it holds")

    def batches(self, count: int) -> Iterator[Arrays]:
        spec = self.spec
        for _ in range(count):
            rows = [self.rng.choice(half, (spec.batch_size, spec.members // 2)) for half in self.halves]
            yield spec.recording.windows(np.hstack(rows), spec.horizon)

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state}
