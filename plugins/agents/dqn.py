"""DQN (Mnih et al. 2015): plain, double (van Hasselt et al. 2016) or dueling (Wang et al. 2016).

With demonstrations in its batches it is DQfD (Hester et al. 2018). With many actors, each exploring
to its own degree, and prioritized replay, it is Ape-X (Horgan et al. 2018).
"""

from types import SimpleNamespace
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.core import InputError, Layout, NonNegative, OffPolicyConfig, Range, Updates, register, settings
from rlx.nn import (
    Agent,
    Batch,
    EpsilonGreedy,
    Head,
    Hyper,
    Loss,
    Objective,
    Task,
    Tensors,
    linear,
    needs_discrete,
)
from rlx.ops import Noise, n_step_return


@settings
class DQNConfig(OffPolicyConfig):
    double: bool
    dueling: bool
    margin: NonNegative = 0.8
    margin_coef: NonNegative = 0.0
    updates: Literal["auto"] | Updates  # type: ignore[assignment]
    replay_ratio: Annotated[float, Range(gt=0, le=100_000)] | None = None
    epsilon_spread: NonNegative | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.updates == "auto" and self.replay_ratio is None:
            raise ValueError("updates=auto follows from replay_ratio: set that too")
        if self.schedules.get("replay_ratio"):
            raise ValueError("replay_ratio cannot have a schedule")
        if self.epsilon_spread is not None and self.exploration not in ("own", "epsilon"):
            raise ValueError(f"exploration={self.exploration} has no epsilon: set epsilon_spread=null")

    def plan(self, rows: int) -> tuple[int, int]:
        limits = [] if self.updates == "auto" else [self.updates]
        if self.replay_ratio is not None:
            if self.replay_ratio * rows < self.batch_size:
                raise InputError(
                    f"agent.replay_ratio={self.replay_ratio:g} allows no batch of {self.batch_size} rows for "
                    f"a round of {rows} steps. Raise it or agent.rollout_steps, or lower agent.batch_size."
                )
            limits.append(int(self.replay_ratio * rows // self.batch_size))
        return self.batch_size, min(limits)


class Spread(nn.Module):
    """Explores with `epsilon ** (1 + spread * i / (n - 1))` in the i-th of all the actors' n env copies."""

    place: Tensor

    def __init__(self, explorer: Any) -> None:
        super().__init__()
        self.explorer, self.state, self.scores = explorer, explorer.state, explorer.scores
        self.register_buffer("place", torch.tensor([0.0, 1.0]), persistent=False)

    def forward(self, head: Head, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        copies, (number, actors) = len(scores), self.place.unbind()
        rank = number * copies + torch.arange(copies, device=scores.device)[:, None]
        epsilon = hp.epsilon ** (1 + hp.epsilon_spread * rank / (actors * copies - 1).clamp(min=1))
        own = SimpleNamespace(epsilon=epsilon, warming_up=hp.warming_up)
        return self.explorer(head, scores, state, noise, own)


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
@register("apex")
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
        if config.epsilon_spread is not None:
            self.policy.explorer = Spread(self.policy.explorer)  # type: ignore[assignment]

    def as_actor(self, number: int, actors: int) -> None:
        if isinstance(explorer := self.policy.explorer, Spread):
            explorer.place.copy_(torch.tensor([number, actors]))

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
