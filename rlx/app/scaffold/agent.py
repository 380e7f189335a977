"""An agent is its modules and its losses. The loop, the optimiser, checkpoints and export come from rlx."""

from torch import nn

from rlx.core import Fraction, NonNegative, OnPolicyConfig, register, settings
from rlx.nn import Agent, Batch, Loss, Objective, Rollout, Stochastic, Task, Tensors, linear
from rlx.ops import Noise, backward_scan


@settings
class TemplateNameAgentConfig(OnPolicyConfig):
    trace_decay: Fraction
    entropy_coef: NonNegative


@register("template_name")
class TemplateNameAgent(Agent):
    """A policy gradient with a learned baseline."""

    Config = TemplateNameAgentConfig

    def __init__(self, config: TemplateNameAgentConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = Stochastic(task.actions)
        acting, judging = task.network(), task.network()
        self.actor = nn.Sequential(acting, linear(acting.width, self.head.width, gain=0.01))
        self.critic = nn.Sequential(judging, linear(judging.width, 1, gain=1))
        self.policy = self.make_policy(self.actor, self.head)

    def objectives(self) -> list[Objective]:
        return [Objective(self.actor_loss, [self.policy]), Objective(self.critic_loss, [self.critic])]

    def prepare(self, rollout: Rollout) -> Tensors:
        """More fields for each new rollout, `[time, env]`. This runs eagerly, so any Python will do."""
        value, next_value = rollout.values(self.critic)
        surprise = rollout.reward + self.hp.gamma * ~rollout.terminated * next_value - value
        going_on = ~(rollout.terminated | rollout.truncated)
        advantage = backward_scan(surprise, self.hp.gamma * self.hp.trace_decay * going_on)
        return {"advantage": advantage, "value_target": value + advantage}

    # Losses are compiled: no .item(), no `if` on a tensor, and random numbers from `noise` alone.
    def actor_loss(self, batch: Batch, noise: Noise) -> Loss:
        distribution = self.head.distribution(self.policy.scores(batch.obs))  # With any action mask.
        advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
        gain = (distribution.log_prob(batch.action) * advantage).mean()
        entropy = distribution.entropy().mean()
        return -gain - self.hp.entropy_coef * entropy, {"entropy": entropy}

    def critic_loss(self, batch: Batch, noise: Noise) -> Loss:
        error = (self.critic(batch.obs)[:, 0] - batch.value_target).square().mean()
        return error, {"value": error}
