"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905)."""

import math
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from rlx.core import Layout, OffPolicyConfig, Positive, Range, register, settings
from rlx.nn import Agent, Batch, Critics, Loss, Objective, Squashed, StateDependent, Task, needs_bounded_box
from rlx.ops import Noise, n_step_return


@settings
class SACConfig(OffPolicyConfig):
    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Annotated[float, Range()]
    log_std: Annotated[float, Range(ge=-20, le=5)] = -3.0


@register("sac")
class SAC(Agent):
    """Soft actor-critic, for bounded Box actions."""

    Config = SACConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return needs_bounded_box(actions)

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__(config, task)
        gsde = config.exploration == "gsde"
        self.head: Any = (
            StateDependent(task.actions, config.log_std, True) if gsde else Squashed(task.actions)
        )
        self.action_width = sum(self.head.sizes)
        network = task.network()
        self.actor = nn.Sequential(network, self.head.layer(network.width))
        self.critics = Critics(task)
        self.target_critics = self.make_target(self.critics)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.temperature)))
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [
            Objective(self.critic_loss, [self.critics]),
            Objective(self.actor_loss, [self.actor, self.log_temperature]),
        ]

    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp() if self.config.learn_temperature else self.hp.temperature

    def critic_loss(self, batch: Batch, noise: Noise) -> Loss:
        with torch.no_grad():
            action, log_prob = self.head.distribution(self.actor(batch.next_obs)).sample_with_log_prob(noise)
            next_value = (
                torch.minimum(*self.target_critics(batch.next_obs, action)) - self.temperature() * log_prob
            )
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, self.hp.gamma)
        first, second = self.critics(batch.obs, batch.action)
        loss = 0.5 * batch.mean((first - target).square() + (second - target).square())
        return loss, {"critic": loss, "mean_q": first.mean(), "errors": first - target}

    def actor_loss(self, batch: Batch, noise: Noise) -> Loss:
        action, log_prob = self.head.distribution(self.actor(batch.obs)).sample_with_log_prob(noise)
        temperature = self.temperature()
        actor_loss = (temperature * log_prob - torch.minimum(*self.critics(batch.obs, action))).mean()
        entropy = -log_prob.detach().mean()
        loss = actor_loss
        if self.config.learn_temperature:
            wanted = -self.action_width if self.config.target_entropy == "auto" else self.hp.target_entropy
            loss = loss + self.log_temperature * (entropy - wanted)
        return loss, {"actor": actor_loss, "entropy": entropy, "temperature": temperature}
