"""One update as a function of tensors, built from an agent's objectives."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.engine.precision import matmul_precision
from rlx.nn.agent import Agent, Objective
from rlx.nn.batch import Batch
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Tensors
from rlx.nn.layers import dropping_out
from rlx.nn.normalizers import RewardScaler
from rlx.ops.noise import Noise
from rlx.ops.optim import adam_step, clip_by_norm, rmsprop_scale, sgd_step

_MAX_METRICS = 64


def _pack(params: list[Tensor]) -> Tensor:
    """Move parameters into one flat tensor, of which they become views."""
    flat = torch.cat([param.detach().flatten() for param in params])
    for param, piece in zip(params, flat.split([param.numel() for param in params]), strict=True):
        param.data = piece.view(param.shape)
    return flat


class Optimizer(nn.Module):
    """That of one objective. Its parameters lie in one tensor, so a step is a few operations in all."""

    flat: Tensor
    mean: Tensor
    square: Tensor
    decayed: Tensor

    def __init__(self, agent: Agent, objective: Objective) -> None:
        super().__init__()
        parts = ([part] if isinstance(part, Tensor) else part.parameters() for part in objective.trains)
        trained = {id(param) for params in parts for param in params if param.requires_grad}
        named = [(name, param) for name, param in agent.named_parameters() if id(param) in trained]
        # Odd sizes go last, which keeps the large matrices aligned to cache lines.
        named.sort(key=lambda item: item[1].numel() % 16 != 0)
        self.names = [name for name, _ in named]
        self.loss, self.every = objective.loss, objective.every
        self.register_buffer("flat", _pack([param for _, param in named]), persistent=False)
        self.register_buffer("mean", torch.zeros_like(self.flat))
        self.register_buffer("square", torch.zeros_like(self.flat))
        self.register_buffer("decayed", self.flat.new_ones(2))

    def step(self, agent: Agent, loss: Tensor, agreed: Callable[[Tensor], Tensor]) -> None:
        hp: Hyper = agent.hp
        kind = agent.config.optimizer
        # Looked up by name, because tracing swaps the parameters.
        params = [attrgetter(name)(agent) for name in self.names]
        grads = torch.autograd.grad(loss, params, materialize_grads=True)
        grad = agreed(torch.cat([part.flatten() for part in grads]))
        if agent.config.max_grad_norm is not None:
            grad = clip_by_norm(grad, hp.max_grad_norm)
        if kind == "adamw":
            self.flat.mul_(1 - hp.lr * hp.weight_decay)
        else:
            grad = grad + hp.weight_decay * self.flat
        if kind in ("adam", "adamw"):
            moments = self.mean, self.square, self.decayed
            adam_step(self.flat, grad, *moments, hp.lr, hp.adam_beta1, hp.adam_beta2, hp.adam_eps)
            return
        if kind == "rmsprop":
            grad = rmsprop_scale(grad, self.square, hp.rmsprop_decay, hp.rmsprop_eps)
        sgd_step(self.flat, grad, self.mean, hp.lr, hp.momentum)


class Update(nn.Module):
    """One whole update as a function of tensors: losses, gradients, optimisers and targets."""

    totals: Tensor

    def __init__(self, agent: Agent, num_envs: int, precision: str) -> None:
        super().__init__()
        self.agent = agent
        self.precision = precision
        optimizers = [Optimizer(agent, objective) for objective in agent.objectives()]
        self.optimizers: Any = nn.ModuleList(optimizers)
        names = [name for optimizer in optimizers for name in optimizer.names]
        if len(set(names)) < len(names):
            raise InputError(
                f"Two objectives of {type(agent).__name__} train one module. Give it to one of them."
            )
        self.periods = sorted({optimizer.every for optimizer in optimizers})
        self.rewards = RewardScaler(num_envs) if agent.config.normalize_reward else nn.Identity()
        self.metrics: dict[str, int] = {}
        """The names of the `totals`, each with the period of its objective."""
        self.register_buffer("totals", torch.zeros(_MAX_METRICS, dtype=torch.float64))

    def agreed(self, grad: Tensor) -> Tensor:
        """The gradient to step by, where several processes share the work."""
        return grad

    def scaled(self, reward: Tensor) -> Tensor:
        """The reward that the agent learns from."""
        reward, agent = self.rewards(reward), self.agent
        return (
            reward
            if agent.config.clip_reward is None
            else reward.clamp(-agent.hp.clip_reward, agent.hp.clip_reward)
        )

    def batch(self, fields: Tensors) -> Batch:
        if "reward" not in fields:  # A fit's batches are not transitions.
            return Batch(**fields)
        inputs, reward = self.agent.task.inputs, self.scaled(fields["reward"])
        ready: dict[str, Any] = {"obs": inputs(fields), "next_obs": inputs(fields, "next_"), "reward": reward}
        return Batch(**fields | ready)

    def move_targets(self) -> None:
        with torch.no_grad():
            for online, target in self.agent.targets:
                for source, follower in zip(online.parameters(), target.parameters(), strict=True):
                    follower.lerp_(source, self.agent.hp.tau)
                for buffer, copy in zip(online.buffers(), target.buffers(), strict=True):
                    copy.copy_(buffer)

    def forward(self, fields: Tensors, noise: Noise, period: int) -> Tensors:
        """Step the objectives of one period. Gives their `errors`, if the batch was drawn by priority."""
        batch = self.batch(fields)
        metrics: Tensors = {}
        total = self.totals.new_zeros(())
        # Dropout and the like are on here alone, and never in a target.
        self.agent.train()
        for _, target in self.agent.targets:
            target.eval()
        for optimizer in self.optimizers:
            if optimizer.every == period:
                with matmul_precision(self.precision), dropping_out(self.agent, noise):
                    loss, reported = optimizer.loss(batch, noise)
                optimizer.step(self.agent, loss, self.agreed)
                metrics |= reported
                total = total + loss.detach()
        self.agent.eval()
        if self.agent.targets and self.agent.config.target_every is None and period == self.periods[-1]:
            self.move_targets()
        errors = metrics.pop("errors", None)
        self._tally(
            {"total" if period == self.periods[0] else f"total_every_{period}": total} | metrics, period
        )
        return {"errors": errors.detach()} if errors is not None and "weight" in fields else {}

    def _tally(self, metrics: Tensors, period: int) -> None:
        self.metrics |= dict.fromkeys(metrics, period)
        first = list(self.metrics).index(next(iter(metrics)))
        values = torch.stack([value.detach().double() for value in metrics.values()])
        self.totals[first : first + len(values)] += values


class Period(nn.Module):
    """The part of an update that happens once in so many. Each is compiled by itself."""

    def __init__(self, update: Update, period: int) -> None:
        super().__init__()
        self.update = update
        self.period = period

    def forward(self, fields: Tensors, noise: Noise) -> Tensors:
        return self.update(fields, noise, self.period)
