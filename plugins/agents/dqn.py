"""DQN (Mnih et al. 2015): plain, double (van Hasselt et al. 2016) or dueling (Wang et al. 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.core import Fraction, Layout, OffPolicyConfig, register, settings
from rlx.nn import Agent, Batch, EpsilonGreedy, Loss, Objective, Task, linear
from rlx.ops import Noise, n_step_return


@settings
class DQNConfig(OffPolicyConfig):
    epsilon: Fraction
    double: bool
    dueling: bool


class Dueling(nn.Module):
    """Action values as a state's value plus advantages that average zero."""

    def __init__(self, width: int, actions: int) -> None:
        super().__init__()
        self.layer = linear(width, 1 + actions)

    def forward(self, hidden: Tensor) -> Tensor:
        outputs = self.layer(hidden)
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)


def value_of(values: Tensor, action: Tensor) -> Tensor:
    """Each row's value for its action, `[batch, 1]`."""
    return (values * (action == torch.arange(values.shape[1], device=values.device))).sum(1)


@register("dqn")
class DQN(Agent):
    """Deep Q-learning, for one Discrete action."""

    Config = DQNConfig

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        return None if [leaf.kind for leaf in actions] == ["discrete"] else "it needs one Discrete action"

    def __init__(self, config: DQNConfig, task: Task) -> None:
        super().__init__(config, task)
        head = EpsilonGreedy(task.actions)
        network = task.network()
        self.q = nn.Sequential(network, (Dueling if config.dueling else linear)(network.width, head.width))
        self.target_q = self.make_target(self.q)
        self.policy = self.make_policy(self.q, head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.q])]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        with torch.no_grad():
            next_values = self.target_q(batch.next_obs)
            if self.config.double:
                next_value = value_of(next_values, self.q(batch.next_obs).argmax(1, keepdim=True))
            else:
                next_value = next_values.amax(1)
            target = n_step_return(batch.reward, batch.steps, batch.terminated, next_value, self.hp.gamma)
        value = value_of(self.q(batch.obs), batch.action)
        loss = F.smooth_l1_loss(value, target)
        return loss, {"q": loss, "mean_q": value.mean()}
