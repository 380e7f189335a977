"""DQN (Mnih et al. 2015): plain, double (van Hasselt et al. 2016) or dueling (Wang et al. 2016).

With demonstrations in its batches it is DQfD (Hester et al. 2018).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.core import Layout, NonNegative, OffPolicyConfig, register, settings
from rlx.nn import Agent, Batch, EpsilonGreedy, Loss, Objective, Task, linear, needs_discrete
from rlx.ops import Noise, n_step_return


@settings
class DQNConfig(OffPolicyConfig):
    double: bool
    dueling: bool
    margin: NonNegative = 0.8
    margin_coef: NonNegative = 0.0


class Dueling(nn.Module):
    """Action values as a state's value plus advantages that average zero."""

    def __init__(self, width: int, actions: int) -> None:
        super().__init__()
        self.layer = linear(width, 1 + actions)

    def forward(self, hidden: Tensor) -> Tensor:
        outputs = self.layer(hidden)
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)


@register("dqn")
@register("dqfd")
class DQN(Agent):
    """Deep Q-learning, for discrete actions."""

    Config = DQNConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return needs_discrete(actions)

    def __init__(self, config: DQNConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = EpsilonGreedy(task.actions)
        network = task.network()
        last = (Dueling if config.dueling else linear)(network.width, self.head.width)
        self.q = nn.Sequential(network, last)
        self.target_q = self.make_target(self.q)
        self.policy = self.make_policy(self.q, self.head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.q])]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        head, hp = self.head, self.hp
        with torch.no_grad():
            next_values = self.target_q(batch.next_obs)
            if self.config.double:
                next_value = head.value(next_values, head.greedy(self.policy.scores(batch.next_obs)))
            else:
                next_value = head.best_value(head.masked(next_values, batch.next_obs))
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, hp.gamma)
        values = self.q(batch.obs)
        value = head.value(values, batch.action)
        loss = batch.mean(F.smooth_l1_loss(value, target, reduction="none"))
        reported = {"q": loss, "mean_q": value.mean(), "errors": value - target}
        if batch.demonstrated is None:
            return loss, reported
        # A demonstrated action must beat every other by the margin.
        rivals = head.masked(values + hp.margin * ~head.one_hot(batch.action), batch.obs)
        shortfall = batch.mean((head.best_value(rivals) - value) * batch.demonstrated)
        return loss + hp.margin_coef * shortfall, reported | {"margin": shortfall}
