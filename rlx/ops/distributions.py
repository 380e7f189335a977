"""Action distributions. An action is a float `[batch, width]`; log-probabilities are `[batch]`."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from rlx.ops.noise import Noise

_HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Distribution(Protocol):
    def mode(self) -> Tensor: ...
    def sample(self, noise: Noise) -> Tensor: ...
    def log_prob(self, action: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...


class Categorical:
    """Independent choices from `logits`, `[batch, width, choices]`."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    def mode(self) -> Tensor:
        return self.logits.argmax(-1).float()

    def sample(self, noise: Noise) -> Tensor:
        gumbel = -(-noise.uniform(*self.logits.shape).clamp(min=1e-10).log()).log()
        return (self.logits + gumbel).argmax(-1).float()

    def log_prob(self, action: Tensor) -> Tensor:
        # A mask, not a gather: its gradient needs no scatter, so it fuses.
        chosen = action.unsqueeze(-1) == torch.arange(self.logits.shape[-1], device=action.device)
        return (self.logits.log_softmax(-1) * chosen).sum((1, 2))

    def entropy(self) -> Tensor:
        log_probs = self.logits.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum((1, 2))


class Bernoulli:
    """Independent bits from `logits`, `[batch, width]`."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    def mode(self) -> Tensor:
        return (self.logits > 0).float()

    def sample(self, noise: Noise) -> Tensor:
        return (noise.uniform(*self.logits.shape) < self.logits.sigmoid()).float()

    def log_prob(self, action: Tensor) -> Tensor:
        return (action * self.logits - F.softplus(self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.logits.sigmoid())


class Gaussian:
    """A diagonal normal. `log_std` broadcasts to `mean`, `[batch, width]`."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean = mean
        self.log_std = log_std.expand_as(mean)

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: Noise) -> Tensor:
        return self.mean + self.log_std.exp() * noise.normal(*self.mean.shape)

    def log_prob(self, action: Tensor) -> Tensor:
        distance = (action - self.mean) * (-self.log_std).exp()
        return (-0.5 * distance.square() - self.log_std - _HALF_LOG_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _HALF_LOG_TAU).sum(-1)


class SquashedGaussian:
    """A diagonal normal through tanh (Haarnoja et al. 2018, appendix C)."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean = mean
        self.log_std = log_std

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def sample_with_log_prob(self, noise: Noise) -> tuple[Tensor, Tensor]:
        """A differentiable sample and its log-probability."""
        unit = noise.normal(*self.mean.shape)
        unsquashed = self.mean + self.log_std.exp() * unit
        # log(1 - tanh(x)^2), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - unsquashed - F.softplus(-2 * unsquashed))
        log_prob = -0.5 * unit.square() - self.log_std - _HALF_LOG_TAU - log_slope
        return unsquashed.tanh(), log_prob.sum(-1)


class Product:
    """Independent distributions side by side; `widths` are those of their actions."""

    def __init__(self, parts: Sequence[Distribution], widths: list[int]) -> None:
        self.parts = parts
        self.widths = widths

    def mode(self) -> Tensor:
        return torch.cat([part.mode() for part in self.parts], 1)

    def sample(self, noise: Noise) -> Tensor:
        return torch.cat([part.sample(noise) for part in self.parts], 1)

    def log_prob(self, action: Tensor) -> Tensor:
        pieces = zip(self.parts, action.split(self.widths, 1), strict=True)
        return torch.stack([part.log_prob(piece) for part, piece in pieces]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)
