"""An SB3 policy's own layers as the three parts of an rlx Policy, which evaluation and ONNX export run.

The SB3 policy itself cannot serve: it rescales and normalises in NumPy, and cannot be copied once trained.
"""

from typing import Any

import numpy as np
import torch
from rlx.plugins.sb3.config import NOISES, SB3Config, VecNormalizeConfig
from rlx.plugins.sb3.view import Spaces
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import Tensor, nn

from rlx.core import Layout
from rlx.nn import Features, Head, Tensors
from rlx.ops import Noise

_MOMENTS = ("mean", "var", "count")


class Statistics(nn.Module):
    """One of VecNormalize's running means, as buffers."""

    mean: Tensor
    var: Tensor

    def __init__(self, running: Any) -> None:
        super().__init__()
        for name in _MOMENTS:
            self.register_buffer(name, torch.tensor(getattr(running, name), dtype=torch.float64))

    def take(self, running: Any) -> None:
        for name in _MOMENTS:
            kept = self.get_buffer(name)
            kept.copy_(torch.as_tensor(np.reshape(getattr(running, name), kept.shape)))

    def give(self, running: Any) -> None:
        for name in _MOMENTS:
            setattr(running, name, self.get_buffer(name).cpu().numpy().copy()[()])


class Inputs(nn.Module):
    """What the VecEnv, VecNormalize and the SB3 policy do to an observation before its first layer."""

    def __init__(
        self,
        features: Features,
        shapes: Spaces,
        running: dict[int, Any],
        config: VecNormalizeConfig,
        sb3: Any,
    ) -> None:
        """`running` has VecNormalize's statistics by the position of their leaf."""
        super().__init__()
        self.features = features
        self.shapes = shapes
        self.config = config
        self.space, self.normalize_images = sb3.observation_space, sb3.normalize_images
        self.statistics = nn.ModuleDict({str(place): Statistics(each) for place, each in running.items()})
        for place, part in enumerate(shapes.parts):
            if part.leaf.categorical:
                start = torch.tensor(part.leaf.low.astype(np.int64))
                self.register_buffer(f"start{place}", start, persistent=False)

    def forward(self, raw: Tensors) -> Any:
        converted = []
        for place, part in enumerate(self.shapes.parts):
            values = raw[part.leaf.name]
            values = part.arrange(
                values - getattr(self, f"start{place}") if part.leaf.categorical else values
            )
            if str(place) in self.statistics:
                known: Any = self.statistics[str(place)]
                limit = self.config.clip_obs
                scaled = (values.double() - known.mean) / (known.var + self.config.epsilon).sqrt()
                values = scaled.float().clamp(-limit, limit)
            converted.append(values)
        return preprocess_obs(self.shapes.join(converted), self.space, self.normalize_images)


class GaussianActor(nn.Module):
    """Each action's mean and spread, side by side."""

    def __init__(self, body: nn.Module, mean: nn.Module, log_std: Any, distribution: Any) -> None:
        super().__init__()
        self.body, self.mean, self.log_std = body, mean, log_std
        self.sde = None
        if isinstance(distribution, StateDependentNoiseDistribution):
            # A new one, since SB3's holds tensors with gradients.
            self.sde = StateDependentNoiseDistribution(distribution.action_dim, True, distribution.use_expln)

    def forward(self, inputs: Any) -> Tensor:
        latent = self.body(inputs)
        mean = self.mean(latent)
        if self.sde:
            std = (latent.square() @ self.sde.get_std(self.log_std).square() + self.sde.epsilon).sqrt()
        elif isinstance(self.log_std, nn.Module):
            std = self.log_std(latent).clamp(-20, 2).exp()
        else:
            std = self.log_std.exp()
        return torch.cat([mean, std + torch.zeros_like(mean)], 1)


class MeanOfQuantiles(nn.Module):
    def __init__(self, quantiles: int) -> None:
        super().__init__()
        self.quantiles = quantiles

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.unflatten(1, (self.quantiles, -1)).mean(1)


class Choices(Head):
    """Categories or bits from their logits."""

    def __init__(self, actions: Layout) -> None:
        super().__init__(actions)
        leaf = actions.leaves[0]
        self.choices = leaf.choices if leaf.categorical else []
        self.width = sum(self.choices) or leaf.size

    def greedy(self, scores: Tensor) -> Tensor:
        if not self.choices:
            return (scores > 0).float()
        return torch.stack([part.argmax(1) for part in scores.split(self.choices, 1)], 1).float()

    def explore(self, scores: Tensor, noise: Noise, hp: Any) -> Tensors:
        uniform = noise.uniform(*scores.shape).clamp(min=1e-10)
        return {
            "action": self.greedy(scores + (-(-uniform.log()).log() if self.choices else uniform.logit()))
        }


class Values(Choices):
    def explore(self, scores: Tensor, noise: Noise, hp: Any) -> Tensors:
        at_random = noise.uniform(len(scores), 1) < hp.epsilon
        return {"action": self.greedy(torch.where(at_random, noise.uniform(*scores.shape), scores))}


class Deterministic(Head):
    """Actions in [-1, 1], with Gaussian noise if training has any."""

    def __init__(self, actions: Layout, noisy: bool) -> None:
        super().__init__(actions)
        self.width, self.noisy = actions.leaves[0].size, noisy

    def greedy(self, scores: Tensor) -> Tensor:
        return scores

    def explore(self, scores: Tensor, noise: Noise, hp: Any) -> Tensors:
        return {"action": scores + hp.noise * noise.normal(*scores.shape) if self.noisy else scores}


class Normal(Head):
    """A Gaussian through tanh, or else in the env's own units and clipped, as SB3's on-policy agents have."""

    low: Tensor
    high: Tensor

    def __init__(self, actions: Layout, squashed: bool) -> None:
        super().__init__(actions)
        self.leaf, self.squashed = actions.leaves[0], squashed
        self.width = 2 * self.leaf.size
        for name in ("low", "high"):
            self.register_buffer(name, torch.tensor(getattr(self.leaf, name)), persistent=False)

    def _squash(self, values: Tensor) -> Tensor:
        return values.tanh() if self.squashed else values

    def greedy(self, scores: Tensor) -> Tensor:
        return self._squash(scores[:, : self.leaf.size])

    def explore(self, scores: Tensor, noise: Noise, hp: Any) -> Tensors:
        mean, std = scores.chunk(2, 1)
        return {"action": self._squash(mean + std * noise.normal(*mean.shape))}

    def to_env(self, action: Tensor) -> Tensors:
        if self.squashed:
            return super().to_env(action)
        values = action.reshape(-1, *self.leaf.shape).to(self.low.dtype)
        return {self.leaf.name: torch.minimum(torch.maximum(values, self.low), self.high)}


def actor_and_head(sb3: Any, actions: Layout, config: SB3Config) -> tuple[nn.Module, Head]:
    if isinstance(sb3, ActorCriticPolicy):
        body = nn.Sequential(sb3.pi_features_extractor, sb3.mlp_extractor.policy_net)
        if actions.leaves[0].kind != "box":
            return body.append(sb3.action_net), Choices(actions)
        actor = GaussianActor(body, sb3.action_net, sb3.log_std, sb3.action_dist)
        return actor, Normal(actions, sb3.squash_output)
    if hasattr(sb3, "q_net"):
        return nn.Sequential(sb3.q_net.features_extractor, sb3.q_net.q_net), Values(actions)
    if hasattr(sb3, "quantile_net"):
        net = sb3.quantile_net
        layers = net.features_extractor, net.quantile_net, MeanOfQuantiles(net.n_quantiles)
        return nn.Sequential(*layers), Values(actions)
    own = sb3.actor
    if hasattr(own, "latent_pi"):
        body = nn.Sequential(own.features_extractor, own.latent_pi)
        return GaussianActor(body, own.mu, own.log_std, own.action_dist), Normal(actions, squashed=True)
    return nn.Sequential(own.features_extractor, own.mu), Deterministic(actions, config.exploration in NOISES)
