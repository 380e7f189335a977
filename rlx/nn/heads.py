"""Heads turn an actor's outputs into actions.

Agents see an action as one float `[batch, width]`, with all leaves side by side: bounded numbers in
[-1, 1], categories counted from zero, bits as 0 or 1. `to_env` gives the env's own form.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.spaces import Layout, Leaf
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Tensors
from rlx.ops import Bernoulli, Categorical, Distribution, Gaussian, Noise, Product, SquashedGaussian

_IMPOSSIBLE = -1e9


class _LeafOutput(nn.Module):
    low: Tensor
    high: Tensor
    centre: Tensor
    radius: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.leaf = leaf
        self.dtype = torch.from_numpy(np.zeros((), leaf.dtype)).dtype
        low, high = (np.where(leaf.bounded, *ends) for ends in ((leaf.low, -1.0), (leaf.high, 1.0)))
        numbers = {"low": leaf.low, "high": leaf.high, "centre": (low + high) / 2, "radius": (high - low) / 2}
        # Clamping in float32 could round a float64 or integer bound outwards.
        exact = torch.float32 if leaf.dtype == np.float32 else torch.float64
        for name, values in numbers.items():
            tensor = torch.tensor(values.ravel(), dtype=exact if leaf.kind == "box" else torch.int64)
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        if self.leaf.kind == "box":
            values = self.centre + self.radius * action.to(self.low.dtype)
            values = torch.minimum(torch.maximum(values, self.low), self.high)
            values = values if self.dtype.is_floating_point else values.round()
        else:
            values = action.long() + self.low
        return values.to(self.dtype).reshape(-1, *self.leaf.shape)


class Head(nn.Module):
    width: int
    """How many numbers the actor must give."""

    def __init__(self, actions: Layout) -> None:
        super().__init__()
        self.actions = actions
        self.sizes = [leaf.size for leaf in actions]
        self.outputs = nn.ModuleList(_LeafOutput(leaf) for leaf in actions)

    def greedy(self, scores: Tensor) -> Tensor:
        raise NotImplementedError

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        """The `action` to take while training, and anything else to store with it."""
        raise NotImplementedError

    def to_env(self, action: Tensor) -> Tensors:
        parts = zip(self.actions, self.outputs, action.split(self.sizes, 1), strict=True)
        return {leaf.name: output(part) for leaf, output, part in parts}


class Stochastic(Head):
    """Any action space: categorical, Bernoulli, or Gaussian with a learned spread, for each leaf."""

    def __init__(self, actions: Layout, log_std: float = 0.0) -> None:
        super().__init__(actions)
        self.widths = [leaf.size * (max(leaf.choices) if leaf.categorical else 1) for leaf in actions]
        self.width = sum(self.widths)
        self.log_std = nn.ParameterDict()
        for position, leaf in enumerate(actions):
            if leaf.kind == "box":
                self.log_std[str(position)] = nn.Parameter(torch.full((leaf.size,), log_std))
            elif leaf.categorical and len(set(leaf.choices)) > 1:
                # Elements with fewer choices are padded to the widest.
                padded = torch.arange(max(leaf.choices)) >= torch.tensor(leaf.choices)[:, None]
                self.register_buffer(f"padding{position}", padded * _IMPOSSIBLE, persistent=False)

    def distribution(self, scores: Tensor) -> Distribution:
        parts: list[Distribution] = []
        for position, (leaf, part) in enumerate(zip(self.actions, scores.split(self.widths, 1), strict=True)):
            if leaf.categorical:
                logits = part.unflatten(1, (leaf.size, -1))
                padding = getattr(self, f"padding{position}", None)
                parts.append(Categorical(logits if padding is None else logits + padding))
            else:
                parts.append(
                    Gaussian(part, self.log_std[str(position)]) if leaf.kind == "box" else Bernoulli(part)
                )
        return parts[0] if len(parts) == 1 else Product(parts, self.sizes)

    def greedy(self, scores: Tensor) -> Tensor:
        return self.distribution(scores).mode()

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        distribution = self.distribution(scores)
        action = distribution.sample(noise)
        return {"action": action, "log_prob": distribution.log_prob(action)}


class Squashed(Head):
    """Bounded Box actions: a Gaussian through tanh, and uniform during the warm-up."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        self.width = 2 * sum(self.sizes)

    def distribution(self, scores: Tensor) -> SquashedGaussian:
        mean, log_std = scores.chunk(2, 1)
        return SquashedGaussian(mean, log_std.clamp(-20, 2))

    def greedy(self, scores: Tensor) -> Tensor:
        return self.distribution(scores).mode()

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        action, _ = self.distribution(scores).sample_with_log_prob(noise)
        return {"action": torch.where(hp.warming_up > 0, 2 * noise.uniform(*action.shape) - 1, action)}


class EpsilonGreedy(Head):
    """One Discrete action from its values: random with the chance `hp.epsilon`, and during the warm-up."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        self.width = actions.leaves[0].choices[0]

    def greedy(self, scores: Tensor) -> Tensor:
        return scores.argmax(1, keepdim=True).float()

    def explore(self, scores: Tensor, noise: Noise, hp: Hyper) -> Tensors:
        coin, pick = noise.uniform(2, len(scores), 1)
        random = (pick * self.width).floor().clamp(max=self.width - 1)
        return {"action": torch.where(coin < hp.epsilon + hp.warming_up, random, self.greedy(scores))}
