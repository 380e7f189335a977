"""Generalised state-dependent exploration (Raffin et al. 2021): noise that is linear in the last features."""

import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.core.spaces import Layout
from rlx.nn.actions import check_bounds
from rlx.nn.heads import Head
from rlx.nn.layers import linear
from rlx.ops import Gaussian, SquashedGaussian


class _Output(nn.Module):
    """Gives the mean, the log of the spread, and the features that the noise is linear in."""

    def __init__(self, width: int, size: int, log_std: float, gain: float | None) -> None:
        super().__init__()
        self.mean = linear(width, size, gain)
        self.log_std = nn.Parameter(torch.full((width, size), log_std))

    def forward(self, hidden: Tensor) -> Tensor:
        features = hidden.detach()
        variance = features.square() @ (2 * self.log_std).exp()
        return torch.cat([self.mean(hidden), 0.5 * (variance + 1e-6).log(), features], 1)


class StateDependent(Head):
    """The head for `exploration=gsde`. The actor must end in its `layer`."""

    output: _Output

    def __init__(self, actions: Layout, log_std: float, squashed: bool) -> None:
        super().__init__(actions)
        if any(leaf.kind != "box" for leaf in actions):
            raise InputError(f"agent.exploration=gsde needs Box actions, and these are {actions.space}.")
        check_bounds(actions, "squashed" if squashed else "gaussian")
        self.size, self.first_log_std, self.squashed = sum(self.sizes), log_std, squashed

    def layer(self, width: int, gain: float | None = None) -> nn.Module:
        self.output = _Output(width, self.size, self.first_log_std, gain)
        self.width = 2 * self.size + width
        return self.output

    def distribution(self, scores: Tensor) -> Gaussian | SquashedGaussian:
        mean, log_std = scores[:, : 2 * self.size].chunk(2, 1)
        return (SquashedGaussian if self.squashed else Gaussian)(mean, log_std)

    def along(self, scores: Tensor, directions: Tensor) -> Tensor:
        """The action under unit normal `directions`, `[batch, features, action]`."""
        weights = directions * self.output.log_std.exp()
        action = scores[:, : self.size] + (scores[:, 2 * self.size :, None] * weights).sum(1)
        return action.tanh() if self.squashed else action
