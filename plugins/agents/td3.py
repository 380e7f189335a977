"""Twin delayed DDPG (Fujimoto et al. 2018). With one critic and no delay it is DDPG."""

import functools
from typing import Annotated

import torch
from torch import nn

from rlx.core import Count, Layout, NonNegative, OffPolicyConfig, Range, register, settings
from rlx.nn import Agent, Batch, Critics, Deterministic, Loss, Objective, Task, needs_bounded_box
from rlx.ops import Noise, n_step_return


@settings
class TD3Config(OffPolicyConfig):
    critics: Annotated[int, Range(ge=1, le=32)]
    policy_delay: Count
    target_noise: NonNegative
    target_noise_clip: NonNegative


@register("td3")
@register("ddpg")
class TD3(Agent):
    """A deterministic actor that climbs its critic, for bounded Box actions."""

    Config = TD3Config

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return needs_bounded_box(actions)

    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__(config, task)
        self.head = Deterministic(task.actions)
        network = task.network()
        self.actor = nn.Sequential(network, self.head.layer(network.width))
        self.critics = Critics(task, config.critics)
        self.target_actor = self.make_target(self.actor)
        self.target_critics = self.make_target(self.critics)
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [
            Objective(self.critic_loss, [self.critics]),
            Objective(self.actor_loss, [self.actor], every=self.config.policy_delay),
        ]

    def critic_loss(self, batch: Batch, noise: Noise) -> Loss:
        hp = self.hp
        with torch.no_grad():
            smoothing = hp.target_noise * noise.normal(*batch.action.shape)
            smoothing = smoothing.clamp(-hp.target_noise_clip, hp.target_noise_clip)
            action = (self.head.greedy(self.target_actor(batch.next_obs)) + smoothing).clamp(-1, 1)
            next_value = functools.reduce(torch.minimum, self.target_critics(batch.next_obs, action))
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, hp.gamma)
        values = self.critics(batch.obs, batch.action)
        loss = batch.mean((torch.stack(values) - target).square().sum(0))
        return loss, {"critic": loss, "mean_q": values[0].mean(), "errors": values[0] - target}

    def actor_loss(self, batch: Batch, noise: Noise) -> Loss:
        action = self.head.greedy(self.actor(batch.obs))
        loss = -self.critics.twins[0](batch.obs | {"action": action}).mean()
        return loss, {"actor": loss}
