"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905)."""

import math
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from rlx.core import Layout, OffPolicyConfig, Positive, Range, register, settings
from rlx.nn import Agent, Batch, Loss, Objective, Squashed, Task, Tensors, linear
from rlx.ops import Noise, n_step_return


@settings
class SACConfig(OffPolicyConfig):
    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Annotated[float, Range()]


class TwinCritics(nn.Module):
    def __init__(self, task: Task, action_width: int) -> None:
        super().__init__()
        networks = [task.network(action=action_width) for _ in range(2)]
        self.twins = nn.ModuleList(nn.Sequential(network, linear(network.width, 1)) for network in networks)

    def forward(self, obs: Tensors, action: Tensor) -> list[Tensor]:
        return [critic(obs | {"action": action})[:, 0] for critic in self.twins]


@register("sac")
class SAC(Agent):
    """Soft actor-critic, for bounded Box actions."""

    Config = SACConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        if any(leaf.kind != "box" for leaf in actions):
            return "it needs Box actions"
        if not all(leaf.bounded.all() for leaf in actions):
            return "it needs finite bounds: give the env's Box a low and a high, as in Box(-1, 1, shape)"
        return None

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = Squashed(task.actions)
        self.action_width = sum(self.head.sizes)
        network = task.network()
        self.actor = nn.Sequential(network, linear(network.width, self.head.width))
        self.critics = TwinCritics(task, self.action_width)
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
        loss = 0.5 * ((first - target).square() + (second - target).square()).mean()
        return loss, {"critic": loss, "mean_q": first.mean()}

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
