"""Between the agent's form of an action and the env's.

Agents see an action as one float `[batch, width]`, with all leaves side by side: bounded numbers in
[-1, 1], categories counted from zero, bits as 0 or 1.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.core.spaces import Layout, Leaf

IMPOSSIBLE = -1e9
"""The score of a choice that is masked, or is only padding."""


def needs_bounded_box(actions: Layout) -> str | None:
    """An agent's objection, if it has one."""
    if any(leaf.kind != "box" for leaf in actions):
        return "it needs Box actions"
    if not all(leaf.bounded.all() for leaf in actions):
        return "it needs finite bounds: give the env's Box a low and a high, as in Box(-1, 1, shape)"
    return None


def check_bounds(actions: Layout, distribution: str) -> None:
    """A distribution over [-1, 1] would keep an unbounded action within that."""
    if distribution in ("squashed", "beta") and not all(leaf.bounded.all() for leaf in actions):
        raise InputError(f"agent.distribution={distribution} needs bounds on {actions.space}.")


def needs_discrete(actions: Layout) -> str | None:
    """An agent's objection, if it has one."""
    boxes = any(leaf.kind == "box" for leaf in actions)
    return "it needs Discrete, MultiDiscrete or MultiBinary actions" if boxes else None


class LeafOutput(nn.Module):
    low: Tensor
    high: Tensor
    centre: Tensor
    radius: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.leaf = leaf
        self.dtype = torch.from_numpy(np.zeros((), leaf.dtype)).dtype
        low, high = (np.where(leaf.bounded, *ends) for ends in ((leaf.low, -1.0), (leaf.high, 1.0)))
        numbers = {"low": leaf.low, "high": leaf.high, "centre": (low + high) / 2, "radius": (high - low) / 2}
        # Clamping in float32 could round a float64 or integer bound outwards.
        exact = torch.float32 if leaf.dtype == np.float32 else torch.float64
        for name, values in numbers.items():
            tensor = torch.tensor(values.ravel(), dtype=exact if leaf.kind == "box" else torch.int64)
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        if self.leaf.kind == "box":
            values = self.centre + self.radius * action.to(self.low.dtype)
            values = torch.minimum(torch.maximum(values, self.low), self.high)
            values = values if self.dtype.is_floating_point else values.round()
        else:
            values = action.long() + self.low
        return values.to(self.dtype).reshape(-1, *self.leaf.shape)

    def inverse(self, values: Tensor) -> Tensor:
        values = values.reshape(len(values), -1).to(self.low.dtype)
        if self.leaf.kind == "box":
            return ((values - self.centre) / self.radius.where(self.radius > 0, 1)).float()
        return (values - self.low).float()


class ChoiceTable(nn.Module):
    """The scores of some discrete leaves as `[batch, element, choice]`, padded to the most choices."""

    columns: Tensor
    real: Tensor
    unmasked: Tensor

    def __init__(self, actions: Layout, leaves: Sequence[Leaf]) -> None:
        super().__init__()
        # Where each element's choices begin in the env's mask, which leaves out bits.
        counts = itertools.accumulate(sum(leaf.choices) if leaf.categorical else 0 for leaf in actions)
        ends = dict(zip(actions, counts, strict=True))
        choices = torch.tensor([count for leaf in leaves for count in leaf.choices])[:, None]
        firsts = np.concatenate([ends[leaf] - np.cumsum(leaf.choices[::-1])[::-1] for leaf in leaves])
        bits = torch.tensor([not leaf.categorical for leaf in leaves for _ in leaf.choices])[:, None]
        self.shape = len(choices), int(choices.max())
        self.width = self.shape[0] * self.shape[1]
        real = torch.arange(self.shape[1]) < choices
        self.padded = not real.all()
        columns = (torch.from_numpy(firsts)[:, None] + torch.arange(self.shape[1])) * (real & ~bits)
        for name, tensor in {"columns": columns, "real": real, "unmasked": bits}.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        table, allowed = scores.unflatten(1, self.shape), self.real
        if mask is not None:
            given = ((mask[:, self.columns] > 0) | self.unmasked) & self.real
            # A mask that allows nothing, as is usual once an episode has ended, says nothing.
            allowed = given | (self.real & ~given.any(-1, keepdim=True))
        return table.where(allowed, IMPOSSIBLE) if self.padded or mask is not None else table
