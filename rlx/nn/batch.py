"""What an agent's losses and its `prepare` are given."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace

import torch
from torch import Tensor

from rlx.nn.inputs import Inputs, Tensors

# Numbers that a network is given at once. Its activations then stay in the cache.
_PIECE = 1 << 21


class Batch(SimpleNamespace):
    """A memory's fields as tensors. `obs` and `next_obs` are features, ready for a network."""

    obs: Tensors
    next_obs: Tensors
    action: Tensor
    reward: Tensor
    terminated: Tensor
    weight: Tensor | None = None
    demonstrated: Tensor | None = None

    def mean(self, losses: Tensor) -> Tensor:
        """The mean over the rows, with their importance weights if they were drawn by priority."""
        return (losses if self.weight is None else self.weight * losses).mean()


class Rollout(Batch):
    """New experience, `[time, env, ...]`. `obs` and `next_obs` have time and env in one axis."""

    def __init__(self, fields: Tensors, inputs: Inputs) -> None:
        super().__init__(**{name: v for name, v in fields.items() if name not in ("obs", "next_obs")})
        self._fields, self._inputs = fields, inputs

    @cached_property
    def obs(self) -> Tensors:  # type: ignore[override]
        return self._inputs(self._fields)

    @cached_property
    def next_obs(self) -> Tensors:  # type: ignore[override]
        return self._inputs(self._fields, "next_")

    def values(self, critic: Callable[[Tensors], Tensor]) -> tuple[Tensor, Tensor]:
        """The critic's number before each step and after it, `[time, env]`. After an ending it is no use."""
        # Within an episode, a step's next observation is the one that the step after it began with.
        unseen = self._fields["truncated"].clone()
        unseen[-1] = True
        raw = {
            name: torch.cat([self._fields[name], self._fields[f"next_{name}"][unseen.flatten()]])
            for name in self._inputs.names
        }
        rows = max(1, _PIECE // sum(values.shape[1:].numel() for values in raw.values()))
        pieces = zip(*(values.split(rows) for values in raw.values()), strict=True)
        found = torch.cat([critic(self._inputs(dict(zip(raw, piece, strict=True)))) for piece in pieces])
        value = found[: unseen.numel()].view_as(unseen)
        return value, value.roll(-1, 0).masked_scatter_(unseen, found[unseen.numel() :])
