"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from rlx.core import Fraction, NonNegative, OnPolicyConfig, Range, register, settings
from rlx.nn import Agent, Batch, Loss, Objective, Stochastic, Task, Tensors, linear
from rlx.ops import Noise, gae


@settings
class PPOConfig(OnPolicyConfig):
    gae_lambda: Fraction
    clip: NonNegative
    value_coef: NonNegative
    entropy_coef: NonNegative
    normalize_advantage: bool
    log_std: Annotated[float, Range(ge=-20, le=5)]
    share_network: Literal["auto"] | bool


@register("ppo")
class PPO(Agent):
    """Proximal policy optimisation, for any action space."""

    Config = PPOConfig

    def __init__(self, config: PPOConfig, task: Task) -> None:
        super().__init__(config, task)
        images = any(feature.kind == "image" for feature in task.inputs.features.values())
        self.shared = images if config.share_network == "auto" else config.share_network
        self.head = Stochastic(task.actions, config.log_std)
        network = task.network()
        # The small gain makes the first policy nearly uniform.
        self.actor = nn.Sequential(network, linear(network.width, self.head.width, gain=0.01))
        self.critic = nn.Sequential(
            network if self.shared else task.network(), linear(network.width, 1, gain=1)
        )
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.policy, self.critic])]

    def prepare(self, rollout: Batch) -> Tensors:
        value, next_value = (
            self.critic(obs).view_as(rollout.reward) for obs in (rollout.obs, rollout.next_obs)
        )
        ends = rollout.terminated, rollout.truncated
        advantage = gae(rollout.reward, value, next_value, *ends, self.hp.gamma, self.hp.gae_lambda)
        return {"advantage": advantage, "value_target": advantage + value}

    def scores_and_value(self, obs: Tensors) -> tuple[Tensor, Tensor]:
        hidden = self.actor[0](obs)
        return self.actor[1](hidden), (self.critic[1](hidden) if self.shared else self.critic(obs))[:, 0]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        hp = self.hp
        scores, value = self.scores_and_value(batch.obs)
        distribution = self.head.distribution(scores)

        advantage = batch.advantage
        if self.config.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - hp.clip, 1 + hp.clip)

        policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
        value_loss = (value - batch.value_target).square().mean()
        entropy = distribution.entropy().mean()
        return policy_loss + hp.value_coef * value_loss - hp.entropy_coef * entropy, {
            "policy": policy_loss,
            "value": value_loss,
            "entropy": entropy,
            "approx_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": (ratio != clipped).float().mean(),
        }
