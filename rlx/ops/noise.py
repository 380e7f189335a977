"""Random numbers as an input, so that compiled, eager and resumed runs all draw the same ones."""

import math

import torch
from torch import Tensor


class Noise:
    """Hands out successive slices of pools that the engine refills before every call.

    Given a generator in their place, it draws as it goes. `used` then says how large pools must be.
    """

    def __init__(self, source: dict[str, Tensor] | torch.Generator) -> None:
        self._source = source
        self.used = {"normal": 0, "uniform": 0}

    def normal(self, *shape: int) -> Tensor:
        """Standard normal numbers."""
        return self._take("normal", shape)

    def uniform(self, *shape: int) -> Tensor:
        """Uniform numbers in [0, 1)."""
        return self._take("uniform", shape)

    def _take(self, pool: str, shape: tuple[int, ...]) -> Tensor:
        start = self.used[pool]
        self.used[pool] += math.prod(shape)
        if isinstance(self._source, torch.Generator):
            draw = torch.randn if pool == "normal" else torch.rand
            return draw(shape, generator=self._source, device=self._source.device)
        return self._source[pool][start : self.used[pool]].view(shape)
