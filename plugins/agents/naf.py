"""Normalised advantage functions (Gu et al. 2016): Q-learning with a value quadratic in the action."""

import torch
from torch import Tensor, nn

from rlx.core import Layout, OffPolicyConfig, register
from rlx.nn import Agent, Batch, Deterministic, Loss, Objective, Task, Tensors, linear, needs_bounded_box
from rlx.ops import Noise, n_step_return


@register("naf")
class NAF(Agent):
    """Q-learning for bounded Box actions."""

    Config = OffPolicyConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return needs_bounded_box(actions)

    def __init__(self, config: OffPolicyConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = Deterministic(task.actions)
        network, size = task.network(), self.head.width
        self.actor = nn.Sequential(network, self.head.layer(network.width, gain=0.1))
        self.value = nn.Sequential(network, linear(network.width, 1))
        self.curvature = linear(network.width, size * size, gain=0.1)
        self.target_value = self.make_target(self.value)
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.actor, self.value, self.curvature])]

    def q(self, obs: Tensors, action: Tensor) -> Tensor:
        """V - (a - mu)' L L' (a - mu) / 2, where L is lower triangular with a positive diagonal."""
        hidden, size = self.actor[0](obs), self.head.width
        entries = self.curvature(hidden).unflatten(1, (size, size))
        lower = entries.tril(-1) + entries.clamp(-10, 5).exp() * torch.eye(size, device=hidden.device)
        gap = action - self.head.greedy(self.actor[1](hidden))
        return self.value[1](hidden)[:, 0] - 0.5 * (gap[..., None] * lower).sum(1).square().sum(1)

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        with torch.no_grad():
            next_value = self.target_value(batch.next_obs)[:, 0]
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, self.hp.gamma)
        value = self.q(batch.obs, batch.action)
        loss = batch.mean((value - target).square())
        return loss, {"q": loss, "mean_q": value.mean(), "errors": value - target}
