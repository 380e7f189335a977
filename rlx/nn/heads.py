"""Heads turn an actor's outputs, its scores, into actions."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.core.spaces import MASK, Layout, Leaf
from rlx.nn.actions import IMPOSSIBLE, ChoiceTable, LeafOutput, check_bounds
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Tensors
from rlx.nn.layers import linear
from rlx.ops import (
    Bernoulli,
    Beta,
    Categorical,
    Distribution,
    Gaussian,
    Mixture,
    Noise,
    Product,
    SquashedGaussian,
)

BoxDistribution = Literal["gaussian", "squashed", "beta", "mixture"]


def _any_allowed(table: Tensor, noise: Noise) -> Tensor:
    return noise.uniform(*table.shape).where(table > IMPOSSIBLE / 2, -1).argmax(-1).float()


class Head(nn.Module):
    width: int
    """How many numbers the actor must give."""
    repeatable = True
    """Whether `greedy` gives one action for one observation."""

    def __init__(self, actions: Layout) -> None:
        super().__init__()
        self.actions = actions
        self.sizes = [leaf.size for leaf in actions]
        self.outputs = nn.ModuleList(LeafOutput(leaf) for leaf in actions)

    def layer(self, width: int, gain: float | None = None) -> nn.Module:
        """The actor's last layer, on top of a network of this width."""
        return linear(width, self.width, gain)

    def masked(self, scores: Tensor, obs: Tensors) -> Tensor:
        """`scores` without the choices that the env's action mask forbids, if it has one."""
        return scores

    def distribution(self, scores: Tensor) -> Distribution:
        raise NotImplementedError

    def greedy(self, scores: Tensor) -> Tensor:
        return self.distribution(scores).mode()

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        """The `action` to take under `exploration=own`, and anything else to store with it."""
        return {"action": self.distribution(scores).sample(noise)}

    def random(self, scores: Tensor, noise: Noise) -> Tensor:
        """Any allowed action, all being equally likely."""
        return 2 * noise.uniform(scores.shape[0], sum(self.sizes)) - 1

    def imitation(self, scores: Tensor, action: Tensor) -> Tensor:
        """Each row's loss for not choosing `action`."""
        return -self.distribution(scores).log_prob(action)

    def to_env(self, action: Tensor) -> Tensors:
        parts = zip(self.actions, self.outputs, action.split(self.sizes, 1), strict=True)
        return {leaf.name: output(part) for leaf, output, part in parts}

    def from_env(self, leaves: Tensors) -> Tensor:
        outputs: Any = self.outputs
        return torch.cat([output.inverse(leaves[output.leaf.name]) for output in outputs], 1)


class Stochastic(Head):
    """Any action space, as a product: categorical, Bernoulli, or the `box` distribution, for each leaf."""

    def __init__(
        self, actions: Layout, log_std: float = 0.0, box: BoxDistribution = "gaussian", components: int = 4
    ) -> None:
        super().__init__(actions)
        check_bounds(actions, box)
        self.box, self.components = box, components
        self.log_std, self.tables, self.widths = nn.ParameterDict(), nn.ModuleDict(), []
        for position, leaf in enumerate(actions):
            key, width = str(position), leaf.size
            if leaf.categorical:
                self.tables[key] = table = ChoiceTable(actions, [leaf])
                width = table.width
            elif leaf.kind == "box" and box == "beta":
                width *= 2
            elif leaf.kind == "box":
                shape = (components, leaf.size) if box == "mixture" else (leaf.size,)
                self.log_std[key] = nn.Parameter(torch.full(shape, log_std))
                width = components * (1 + width) if box == "mixture" else width
            self.widths.append(width)
        self.width = sum(self.widths)

    def parts(self, scores: Tensor) -> Iterator[tuple[str, Leaf, Tensor]]:
        keys = map(str, range(len(self.widths)))
        return zip(keys, self.actions, scores.split(self.widths, 1), strict=True)

    def _of_box(self, key: str, scores: Tensor) -> Distribution:
        if self.box == "beta":
            return Beta(*(1 + F.softplus(scores)).chunk(2, 1))
        if self.box != "mixture":
            return (Gaussian if self.box == "gaussian" else SquashedGaussian)(scores, self.log_std[key])
        table = scores.unflatten(1, (self.components, -1))
        # Components that started alike would get the same gradients, and never part.
        apart = (torch.arange(self.components, device=scores.device)[:, None] + 0.5) / self.components - 0.5
        return Mixture(table[..., 0], table[..., 1:] + apart, self.log_std[key])

    def distribution(self, scores: Tensor) -> Distribution:
        parts: list[Distribution] = []
        for key, leaf, part in self.parts(scores):
            if leaf.categorical:
                parts.append(Categorical(self.tables[key](part)))
            else:
                parts.append(self._of_box(key, part) if leaf.kind == "box" else Bernoulli(part))
        return parts[0] if len(parts) == 1 else Product(parts, self.sizes)

    def masked(self, scores: Tensor, obs: Tensors) -> Tensor:
        if MASK not in obs:
            return scores
        parts = [
            self.tables[key](part, obs[MASK]).flatten(1) if leaf.categorical else part
            for key, leaf, part in self.parts(scores)
        ]
        return torch.cat(parts, 1)

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        distribution = self.distribution(scores)
        action = distribution.sample(noise)
        return {"action": action, "log_prob": distribution.log_prob(action)}

    def random(self, scores: Tensor, noise: Noise) -> Tensor:
        parts = []
        for key, leaf, part in self.parts(scores):
            if leaf.categorical:
                parts.append(_any_allowed(self.tables[key](part), noise))
            else:
                unit = noise.uniform(scores.shape[0], leaf.size)
                parts.append(2 * unit - 1 if leaf.kind == "box" else unit.round())
        return torch.cat(parts, 1)


class Choices(Head):
    """Discrete actions, with a score for each choice of each element: its logit, or its value."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        self.table = ChoiceTable(actions, actions.leaves)
        self.width = self.table.width

    def masked(self, scores: Tensor, obs: Tensors) -> Tensor:
        return self.table(scores, obs.get(MASK)).flatten(1)

    def distribution(self, scores: Tensor) -> Categorical:
        return Categorical(self.table(scores))

    def random(self, scores: Tensor, noise: Noise) -> Tensor:
        return _any_allowed(self.table(scores), noise)

    def one_hot(self, action: Tensor) -> Tensor:
        """Which scores belong to `action`."""
        return (action[..., None] == torch.arange(self.table.shape[1], device=action.device)).flatten(1)

    def value(self, values: Tensor, action: Tensor) -> Tensor:
        """An action's value: the mean over its elements (Tavakoli et al. 2018), so each is best alone."""
        return (values * self.one_hot(action)).sum(1) / self.table.shape[0]

    def best_value(self, values: Tensor) -> Tensor:
        return self.table(values).amax(2).mean(1)


class EpsilonGreedy(Choices):
    """Action values, whose own way of exploring is `epsilon`."""


class Deterministic(Head):
    """Bounded Box actions, through tanh."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        self.width = sum(self.sizes)

    def greedy(self, scores: Tensor) -> Tensor:
        return scores.tanh()

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        return {"action": self.greedy(scores)}

    def imitation(self, scores: Tensor, action: Tensor) -> Tensor:
        return (self.greedy(scores) - action).square().sum(1)


class Squashed(Head):
    """Bounded Box actions: a Gaussian through tanh, whose spread depends on the observation."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        self.width = 2 * sum(self.sizes)

    def distribution(self, scores: Tensor) -> SquashedGaussian:
        mean, log_std = scores.chunk(2, 1)
        return SquashedGaussian(mean, log_std.clamp(-20, 2))
