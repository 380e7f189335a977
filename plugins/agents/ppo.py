"""Proximal policy optimisation (Schulman et al. 2017). With one unclipped update it is A2C or VPG."""

from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from rlx.core import Fraction, NonNegative, OnPolicyConfig, Range, register, settings
from rlx.nn import (
    Agent,
    Batch,
    Head,
    Loss,
    Objective,
    Rollout,
    StateDependent,
    Stochastic,
    Task,
    Tensors,
    linear,
)
from rlx.ops import Noise, gae


@settings
class PPOConfig(OnPolicyConfig):
    gae_lambda: Fraction
    clip: NonNegative | None
    value_coef: NonNegative
    entropy_coef: NonNegative
    normalize_advantage: bool
    log_std: Annotated[float, Range(ge=-20, le=5)]
    share_network: Literal["auto"] | bool
    distribution: Literal["gaussian", "squashed", "beta", "mixture"] = "gaussian"
    components: Annotated[int, Range(ge=1, le=256)] = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration == "gsde" and self.distribution in ("beta", "mixture"):
            raise ValueError("exploration=gsde needs distribution=gaussian or squashed")


@register("ppo")
@register("a2c")
@register("vpg")
class PPO(Agent):
    """Proximal policy optimisation, for any action space."""

    Config = PPOConfig

    def __init__(self, config: PPOConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = self.make_head()
        network = task.network()
        images = any(feature.kind == "image" for feature in task.inputs.features.values())
        self.shared = (
            images or bool(task.recurrent) if config.share_network == "auto" else config.share_network
        )
        # The small gain makes the first policy nearly uniform.
        self.actor = nn.Sequential(network, self.head.layer(network.width, gain=0.01))
        self.critic = nn.Sequential(
            network if self.shared else task.network(), linear(network.width, 1, gain=1)
        )
        self.policy = self.make_policy(self.actor, self.head)

    def make_head(self) -> Head:
        config, actions = self.config, self.task.actions
        if config.exploration == "gsde":
            return StateDependent(actions, config.log_std, squashed=config.distribution == "squashed")
        return Stochastic(actions, config.log_std, config.distribution, config.components)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.policy, self.critic])]

    def prepare(self, rollout: Rollout) -> Tensors:
        ends = rollout.terminated, rollout.truncated
        value, next_value = rollout.values(self.critic)
        advantage = gae(rollout.reward, value, next_value, *ends, self.hp.gamma, self.hp.gae_lambda)
        return {"advantage": advantage, "value_target": advantage + value}

    def scores_and_value(self, obs: Tensors) -> tuple[Tensor, Tensor]:
        hidden = self.actor[0](obs)
        return self.actor[1](hidden), (self.critic[1](hidden) if self.shared else self.critic(obs))[:, 0]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        hp = self.hp
        scores, value = self.scores_and_value(batch.obs)
        distribution = self.head.distribution(self.head.masked(scores, batch.obs))

        advantage = batch.advantage
        if self.config.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_prob = distribution.log_prob(batch.action)
        log_ratio = log_prob - batch.log_prob
        ratio = log_ratio.exp()
        reported = {"approx_kl": (ratio - 1 - log_ratio).mean()}
        if self.config.clip is None:
            policy_loss = -(log_prob * advantage).mean()
        else:
            clipped = ratio.clamp(1 - hp.clip, 1 + hp.clip)
            policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
            reported["clip_fraction"] = (ratio != clipped).float().mean()

        value_loss = (value - batch.value_target).square().mean()
        entropy = distribution.entropy().mean()
        loss = policy_loss + hp.value_coef * value_loss - hp.entropy_coef * entropy
        return loss, {"policy": policy_loss, "value": value_loss, "entropy": entropy} | reported
