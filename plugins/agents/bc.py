"""Behaviour cloning: the likeliest policy for a dataset's actions."""

from typing import Annotated, Literal

from torch import nn

from rlx.core import NonNegative, OffPolicyConfig, Range, Whole, register, settings
from rlx.nn import Agent, Batch, Loss, Objective, Stochastic, Task
from rlx.ops import Noise


@settings
class BCConfig(OffPolicyConfig):
    distribution: Literal["gaussian", "squashed", "beta", "mixture"]
    components: Annotated[int, Range(ge=1, le=256)]
    entropy_coef: NonNegative
    # It has no values and no targets, so these have no effect.
    gamma: float = 0.99
    tau: float = 1.0
    warmup: Whole = 0


@register("bc")
class BC(Agent):
    """Behaviour cloning from a dataset, for any action space."""

    Config = BCConfig

    def __init__(self, config: BCConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = Stochastic(task.actions, -1.0, config.distribution, config.components)
        network = task.network()
        self.actor = nn.Sequential(network, self.head.layer(network.width))
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.policy])]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        scores = self.policy.scores(batch.obs)
        imitation = self.head.imitation(scores, batch.action).mean()
        entropy = self.head.distribution(scores).entropy().mean()
        return imitation - self.hp.entropy_coef * entropy, {"imitation": imitation, "entropy": entropy}
