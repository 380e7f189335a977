"""IMPALA (Espeholt et al. 2018): actor-critic on sequences that an older policy collected, with V-trace."""

from typing import Annotated, Any, ClassVar, Literal

import torch
from rlx.plugins.agents.ppo import PPO

from rlx.core import Fraction, NonNegative, OnPolicyConfig, Positive, Range, register, settings
from rlx.nn import Agent, Batch, Loss
from rlx.ops import Noise, vtrace


@settings
class ImpalaConfig(OnPolicyConfig):
    allows_lag: ClassVar[bool] = True

    rho_clip: Positive
    trace_clip: Positive
    trace_lambda: Fraction
    value_coef: NonNegative
    entropy_coef: NonNegative
    log_std: Annotated[float, Range(ge=-20, le=5)]
    share_network: Literal["auto"] | bool
    distribution: Literal["gaussian", "squashed", "beta", "mixture"] = "gaussian"
    components: Annotated[int, Range(ge=1, le=256)] = 4
    exploration: Literal["own"] = "own"


@register("impala")
class Impala(PPO):
    """Actor-critic with V-trace, for any action space. It learns from actors that lag behind it."""

    Config = ImpalaConfig
    # It has PPO's modules, but its targets depend on the policy as it is at each update.
    prepare: Any = Agent.prepare

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        hp = self.hp
        scores, value = self.scores_and_value(batch.obs)
        distribution = self.head.distribution(self.head.masked(scores, batch.obs))
        log_prob = distribution.log_prob(batch.action)

        with torch.no_grad():
            carry = batch.obs.get("carry", torch.zeros_like(batch.terminated)[None])
            # A sequence's first row follows from none, so this is false for its last.
            goes_on = carry.roll(-1, 0)
            # Where a sequence or an episode stops, a recurrent network goes on from the actor's state.
            last_value = self.critic({name: v for name, v in batch.next_obs.items() if name != "carry"})
            log_ratio = log_prob - batch.log_prob
            reward, now, last, ratio, terminated = (
                rows.view(carry.shape)
                for rows in (batch.reward, value, last_value, log_ratio.exp(), batch.terminated)
            )
            next_value = torch.where(goes_on, now.roll(-1, 0), last)
            clips = hp.rho_clip, hp.trace_clip, hp.trace_lambda
            target, advantage = vtrace(reward, now, next_value, ratio, terminated, ~goes_on, hp.gamma, *clips)

        policy_loss = -(log_prob * advantage.flatten()).mean()
        value_loss = (value - target.flatten()).square().mean()
        entropy = distribution.entropy().mean()
        loss = policy_loss + hp.value_coef * value_loss - hp.entropy_coef * entropy
        reported = {"policy": policy_loss, "value": value_loss, "entropy": entropy}
        return loss, reported | {"mean_abs_log_ratio": log_ratio.abs().mean()}
