"""Action distributions. An action is a float `[batch, width]`; log-probabilities are `[batch]`."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from rlx.ops.noise import Noise

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_INSIDE = 1 - 1e-6
_GAMMA_TRIES = 4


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


def _log_slope(unsquashed: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that stays finite where tanh rounds to 1."""
    return 2 * (math.log(2) - unsquashed - F.softplus(-2 * unsquashed))


class SquashedGaussian:
    """A diagonal normal through tanh (Haarnoja et al. 2018, appendix C)."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean = mean
        self.log_std = log_std

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, noise: Noise) -> Tensor:
        return self.sample_with_log_prob(noise)[0]

    def log_prob(self, action: Tensor) -> Tensor:
        unsquashed = action.clamp(-_INSIDE, _INSIDE).atanh()
        return Gaussian(self.mean, self.log_std).log_prob(unsquashed) - _log_slope(unsquashed).sum(-1)

    def entropy(self) -> Tensor:
        """It has no closed form, so the slope's part is a three-point Gauss-Hermite sum."""
        reach = math.sqrt(3) * self.log_std.exp()
        slope = _log_slope(self.mean - reach) + 4 * _log_slope(self.mean) + _log_slope(self.mean + reach)
        return Gaussian(self.mean, self.log_std).entropy() + slope.sum(-1) / 6

    def sample_with_log_prob(self, noise: Noise) -> tuple[Tensor, Tensor]:
        """A differentiable sample and its log-probability."""
        unit = noise.normal(*self.mean.shape)
        unsquashed = self.mean + self.log_std.exp() * unit
        log_prob = -0.5 * unit.square() - self.log_std - _HALF_LOG_TAU - _log_slope(unsquashed)
        return unsquashed.tanh(), log_prob.sum(-1)


def _gamma(shape: Tensor, noise: Noise) -> Tensor:
    """Marsaglia and Tsang 2000, for a `shape` of 1 or more. All tries fail under once in 100,000 draws."""
    base = shape - 1 / 3
    normal, uniform = noise.normal(_GAMMA_TRIES, *shape.shape), noise.uniform(_GAMMA_TRIES, *shape.shape)
    cube = ((1 + normal * (9 * base).rsqrt()) ** 3).clamp(min=1e-20)
    accepted = uniform.clamp(min=1e-10).log() < 0.5 * normal.square() + base * (1 - cube + cube.log())
    chosen = torch.ones_like(shape)
    for good, candidate in zip(accepted, cube, strict=True):
        chosen = torch.where(good, candidate, chosen)
    return base * chosen


class Beta:
    """Stretched to [-1, 1]. `alpha` and `beta`, `[batch, width]`, are 1 or more (Chou et al. 2017)."""

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self.alpha = alpha
        self.beta = beta

    def _log_scale(self) -> Tensor:
        return self.alpha.lgamma() + self.beta.lgamma() - (self.alpha + self.beta).lgamma() + math.log(2)

    def mode(self) -> Tensor:
        """The mean, which unlike the peak is well defined for a flat density."""
        return (self.alpha - self.beta) / (self.alpha + self.beta)

    def sample(self, noise: Noise) -> Tensor:
        up, down = _gamma(self.alpha, noise), _gamma(self.beta, noise)
        return (up - down) / (up + down)

    def log_prob(self, action: Tensor) -> Tensor:
        share = (action.clamp(-_INSIDE, _INSIDE) + 1) / 2
        return ((self.alpha - 1) * share.log() + (self.beta - 1) * (-share).log1p() - self._log_scale()).sum(
            -1
        )

    def entropy(self) -> Tensor:
        total = self.alpha + self.beta
        pulls = (self.alpha - 1) * self.alpha.digamma() + (self.beta - 1) * self.beta.digamma()
        return (self._log_scale() - pulls + (total - 2) * total.digamma()).sum(-1)


class Mixture:
    """Diagonal normals, `[batch, components, width]`, weighted by `logits`, `[batch, components]`."""

    def __init__(self, logits: Tensor, mean: Tensor, log_std: Tensor) -> None:
        self.logits = logits
        self.which = Categorical(logits[:, None])
        self.normals = Gaussian(mean, log_std)

    def _pick(self, component: Tensor, actions: Tensor) -> Tensor:
        chosen = component == torch.arange(actions.shape[1], device=actions.device)
        return (actions * chosen[..., None]).sum(1)

    def mode(self) -> Tensor:
        """The mean of the heaviest component."""
        return self._pick(self.which.mode(), self.normals.mean)

    def sample(self, noise: Noise) -> Tensor:
        return self._pick(self.which.sample(noise), self.normals.sample(noise))

    def log_prob(self, action: Tensor) -> Tensor:
        return (self.logits.log_softmax(1) + self.normals.log_prob(action[:, None])).logsumexp(1)

    def entropy(self) -> Tensor:
        """An upper bound, which is met when the components lie far apart."""
        return self.which.entropy() + (self.logits.softmax(1) * self.normals.entropy()).sum(1)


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
