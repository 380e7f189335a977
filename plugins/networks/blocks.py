"""The layers of a layer list that torch does not have in this form."""

import itertools
import math

import torch
from torch import Tensor, nn

from rlx.nn import Recurrent, Tensors


class Stack(nn.ModuleList):
    """Layers in turn. Recurrent ones also get the network's inputs, which hold their state."""

    def forward(self, values: Tensor, inputs: Tensors) -> Tensor:
        for layer in self:
            values = layer(values, inputs) if isinstance(layer, Recurrent | Stack) else layer(values)
        return values


class Residual(Stack):
    def forward(self, values: Tensor, inputs: Tensors) -> Tensor:
        return values + super().forward(values, inputs)


class Table(nn.Module):
    """A learned vector for each value of each element of a categorical leaf: `[batch, elements, width]`."""

    offsets: Tensor

    def __init__(self, choices: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(sum(choices), width)
        self.register_buffer(
            "offsets", torch.tensor([0, *itertools.accumulate(choices[:-1])]), persistent=False
        )

    def forward(self, categories: Tensor) -> Tensor:
        return self.table(categories + self.offsets)


class Tokens(nn.Module):
    """A token for each number of a vector, row of a table or patch of an image, with its learned position."""

    def __init__(self, shape: tuple[int, ...], width: int, patch: int) -> None:
        super().__init__()
        self.project: nn.Module | None = None
        self.count = shape[0]
        if len(shape) == 1:
            # A direction of its own for each number (Gorishniy et al. 2021).
            self.directions = nn.Parameter(torch.randn(self.count, width))
        elif len(shape) == 2:
            self.project = nn.Linear(shape[1], width)
        else:
            self.project = nn.Conv2d(shape[0], width, patch, patch)
            self.count = math.prod(side // patch for side in shape[1:])
        self.positions = nn.Parameter(torch.randn(self.count, width) / 2)

    def forward(self, values: Tensor) -> Tensor:
        tokens = values[..., None] * self.directions if self.project is None else self.project(values)
        return (tokens.flatten(2).mT if tokens.ndim == 4 else tokens) + self.positions


class Attention(nn.Module):
    """Multi-head self-attention over `[batch, tokens, width]`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.into, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            self.into(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        )
        weights = (query @ key.mT / math.sqrt(query.shape[-1])).softmax(-1)
        return self.out((weights @ value).transpose(1, 2).flatten(2))


class Swapped(nn.Module):
    """A layer that wants channels first, over tokens."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(tokens.mT).mT


class GlobalPool(nn.Module):
    """Over all tokens, or all pixels."""

    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, values: Tensor) -> Tensor:
        axes = (1,) if values.ndim == 3 else (2, 3)
        return values.amax(axes) if self.mode == "max" else values.mean(axes)
