"""Agents that do not learn, to compare with."""

from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core import Count, InputError, Layout, OnPolicyConfig, register, settings, suggest
from rlx.nn import Agent, Hyper, Objective, Stochastic, Task, Tensors
from rlx.ops import Noise


@settings
class BaselineConfig(OnPolicyConfig):
    # With nothing to learn, these have no effect.
    lr: float = 0.0
    gamma: float = 0.99
    batch_size: Count = 1
    epochs: Count = 1


@settings
class ConstantConfig(BaselineConfig):
    action: Any


class FixedScores(nn.Module):
    scores: Tensor

    def __init__(self, scores: Tensor) -> None:
        super().__init__()
        self.register_buffer("scores", scores)

    def forward(self, inputs: Tensors) -> Tensor:
        return self.scores.expand(next(iter(inputs.values())).shape[0], -1)


class Baseline(Agent):
    exempt = MappingProxyType({"learns": "it is a baseline, with nothing to learn"})

    def objectives(self) -> list[Objective]:
        return []


class TorchNoise(Noise):
    """Torch's own random numbers, which an ONNX file can draw too."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape).to(self.device)


class AlwaysRandom(Stochastic):
    repeatable = False

    def greedy(self, scores: Tensor) -> Tensor:
        return self.random(scores, TorchNoise(scores.device))

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        return {"action": self.random(scores, noise)}


@register("random")
class Random(Baseline):
    """Any allowed action, with equal chances. An unbounded number is drawn from [-1, 1]."""

    Config = BaselineConfig
    exempt = MappingProxyType({**Baseline.exempt, "repeats": "its exported policy is random too"})

    def __init__(self, config: BaselineConfig, task: Task) -> None:
        super().__init__(config, task)
        head = AlwaysRandom(task.actions)
        self.policy = self.make_policy(FixedScores(torch.zeros(1, head.width)), head)


class NeverRandom(Stochastic):
    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        return {"action": self.greedy(scores)}


def _leaves(given: Any, actions: Layout) -> Tensors:
    """`agent.action` as a batch of one: a value for every leaf, or values by leaf name."""
    by_name = given if isinstance(given, dict) else {leaf.name: given for leaf in actions}
    for name in by_name.keys() - (names := [leaf.name for leaf in actions]):
        raise InputError(f"agent.action names '{name}', which is not an action. {suggest(name, names)}")
    leaves = {}
    for leaf in actions:
        value = by_name.get(leaf.name)
        refusal = f"agent.action={value} is not a value of '{leaf.name}', which is {leaf.describe()}."
        try:
            values = np.broadcast_to(np.array(leaf.example if value is None else value, float), leaf.shape)
        except (TypeError, ValueError):
            raise InputError(refusal) from None
        rounded = values.astype(leaf.dtype) if leaf.dtype.kind == "f" else values.round()
        if not ((leaf.low <= rounded) & (rounded <= leaf.high) & np.isclose(rounded, values, 1e-3)).all():
            raise InputError(refusal)
        leaves[leaf.name] = torch.tensor(values[None])
    return leaves


@register("constant")
class Constant(Baseline):
    """One action at every step, or the first allowed choice where a mask forbids it."""

    Config = ConstantConfig

    def __init__(self, config: ConstantConfig, task: Task) -> None:
        super().__init__(config, task)
        head = NeverRandom(task.actions)
        parts = head.from_env(_leaves(config.action, task.actions)).split(head.sizes, 1)
        scores = [
            (part[..., None] == torch.arange(max(leaf.choices))).flatten(1) if leaf.categorical else part
            for leaf, part in zip(task.actions, parts, strict=True)
        ]
        self.policy = self.make_policy(FixedScores(torch.cat(scores, 1).float()), head)
