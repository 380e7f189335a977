"""Soft actor-critic with exact sums over the choices (Christodoulou 2019, arXiv:1910.07207)."""

import math

import torch
from torch import Tensor, nn

from rlx.core import Fraction, Layout, OffPolicyConfig, Positive, register, settings
from rlx.nn import Agent, Batch, Choices, Loss, Objective, Task, Tensors, linear, needs_discrete
from rlx.ops import Noise, n_step_return


@settings
class DiscreteSACConfig(OffPolicyConfig):
    temperature: Positive
    learn_temperature: bool
    entropy_share: Fraction


@register("discrete_sac")
class DiscreteSAC(Agent):
    """Soft actor-critic, for discrete actions."""

    Config = DiscreteSACConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return needs_discrete(actions)

    def __init__(self, config: DiscreteSACConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = Choices(task.actions)
        networks = [task.network() for _ in range(3)]
        self.actor, *critics = (nn.Sequential(net, linear(net.width, self.head.width)) for net in networks)
        self.critics = nn.ModuleList(critics)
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

    def soft_value(self, critics: nn.ModuleList, obs: Tensors) -> tuple[Tensor, Tensor]:
        """The policy's expected value under the lower critic plus its entropy's worth, and that entropy."""
        with torch.no_grad():
            values = torch.minimum(*(critic(obs) for critic in critics)).unflatten(1, self.head.table.shape)
        distribution = self.head.distribution(self.policy.scores(obs))
        entropy = distribution.entropy()
        expected = (distribution.logits.softmax(2) * values).sum(2).mean(1)
        return expected + self.temperature() * entropy, entropy

    def critic_loss(self, batch: Batch, noise: Noise) -> Loss:
        with torch.no_grad():
            next_value, _ = self.soft_value(self.target_critics, batch.next_obs)
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, self.hp.gamma)
        first, second = (self.head.value(critic(batch.obs), batch.action) for critic in self.critics)
        loss = 0.5 * batch.mean((first - target).square() + (second - target).square())
        return loss, {"critic": loss, "mean_q": first.mean(), "errors": first - target}

    def actor_loss(self, batch: Batch, noise: Noise) -> Loss:
        value, entropies = self.soft_value(self.critics, batch.obs)
        loss = actor_loss = -value.mean()
        entropy = entropies.detach().mean()
        if self.config.learn_temperature:
            # The most that the allowed choices can have, so that a mask cannot put the target out of reach.
            flat = self.head.masked(value.new_zeros(len(value), self.head.width), batch.obs)
            most = self.head.distribution(flat).entropy().mean()
            loss = loss + self.log_temperature * (entropy - self.hp.entropy_share * most)
        return loss, {"actor": actor_loss, "entropy": entropy, "temperature": self.temperature()}
