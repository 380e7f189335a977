"""Running statistics. They are buffers, and change only between rounds of updates."""

import torch
from torch import Tensor, nn

from rlx.ops.returns import backward_scan

_CLIP = 10.0
_EPS = 1e-8


class Normalizer(nn.Module):
    """Centres and scales by the mean and variance of all that it has observed."""

    mean: Tensor
    var: Tensor
    count: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        # Doubles, because float32 stops counting at 16 million and loses small changes on a large offset.
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("var", torch.ones(shape, dtype=torch.float64))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def observe(self, rows: Tensor) -> None:
        """Merge in `[rows, *shape]` (Chan et al. 1979)."""
        var, mean = torch.var_mean(rows.double(), 0, correction=0)
        self.count += len(rows)
        share = len(rows) / self.count
        shift = mean - self.mean
        self.mean += share * shift
        self.var.copy_((1 - share) * (self.var + share * shift.square()) + share * var)

    def scale(self, values: Tensor) -> Tensor:
        return (values * (self.var + _EPS).rsqrt()).float().clamp(-_CLIP, _CLIP)

    def forward(self, values: Tensor) -> Tensor:
        return self.scale(values.double() - self.mean)


class RewardScaler(nn.Module):
    """Divides rewards by the spread of the running discounted return."""

    running: Tensor

    def __init__(self, num_envs: int) -> None:
        super().__init__()
        self.returns = Normalizer(())
        self.register_buffer("running", torch.zeros(num_envs, dtype=torch.float64))

    def observe(self, reward: Tensor, ended: Tensor, gamma: Tensor) -> None:
        """Take in a chunk's rewards and episode ends, `[time, env]`."""
        terms = torch.cat([self.running[None], reward.double()])
        carried = torch.cat([torch.ones_like(ended[:1]).expand(2, -1), ~ended[:-1]])
        returns = backward_scan(terms.flip(0), gamma.double() * carried.flip(0)).flip(0)[1:]
        self.returns.observe(returns.flatten())
        self.running.copy_(returns[-1] * ~ended[-1])

    def forward(self, reward: Tensor) -> Tensor:
        return self.returns.scale(reward)
