"""Between a node's raw columns and a network's numbers. Tensors are `[batch, member, width]`."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlx.graph.spec import Column
from rlx.ops.noise import Noise

_LOG_STD = -6.0, 1.0
_LOGISTIC_SCALE = math.sqrt(3) / math.pi
_HALF_LOG_TAU = 0.5 * math.log(math.tau)


def bounds(columns: Sequence[Column], logged: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each column's declared bounds, or else its logged range, or else none."""
    low, high = np.full((2, len(columns)), [[-np.inf], [np.inf]])
    if logged is not None:
        low, high = (
            np.nan_to_num(np.fmin.reduce(logged), nan=-np.inf),
            np.nan_to_num(np.fmax.reduce(logged), nan=np.inf),
        )
    for index, column in enumerate(columns):
        ends = (min(column.values), max(column.values)) if column.values else (column.low, column.high)
        low[index], high[index] = (
            old if new is None else new for old, new in zip((low[index], high[index]), ends, strict=True)
        )
    return low.astype(np.float32), high.astype(np.float32)


def moments(columns: Sequence[Column], logged: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and spread. Without data they come from its bounds."""
    if logged is None:
        low, high = bounds(columns, None)
        low, high = (np.where(np.isfinite(high - low), *pair) for pair in ((low, -2), (high, 2)))
        centre, spread = (low + high) / 2, (high - low) / 4
    else:
        known = np.ma.masked_invalid(logged[:: 1 + len(logged) // 200_000].astype(np.float64))
        centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
    return centre, np.where(spread > 1e-7 * np.abs(centre), spread, 1.0)


def keep(module: nn.Module, **arrays: object) -> None:
    for name, values in arrays.items():
        tensor = torch.tensor(np.asarray(values))
        module.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor)


class Encoder(nn.Module):
    """Standardises numbers, and makes categories one-hot."""

    source: Tensor
    centre: Tensor
    spread: Tensor
    is_choice: Tensor

    def __init__(self, columns: Sequence[Column], logged: np.ndarray | None, repeats: int = 1) -> None:
        super().__init__()
        centre, spread = moments(columns, logged)
        rows = [
            (
                frame * len(columns) + index,
                centre[index] if value is None else value,
                spread[index],
                value is not None,
            )
            for frame in range(repeats)
            for index, column in enumerate(columns)
            for value in (column.values if column.values and logged is not None else [None])
        ]
        self.width, self.plain = len(rows), not any(row[3] for row in rows)
        keep(
            self,
            **dict(zip(("source", "centre", "spread", "is_choice"), zip(*rows, strict=True), strict=True)),
        )

    def forward(self, raw: Tensor) -> Tensor:
        if self.plain:
            return (raw - self.centre) / self.spread
        gaps = raw[..., self.source] - self.centre
        return torch.where(self.is_choice, (gaps == 0).float(), gaps / self.spread)


class Limits(nn.Module):
    """Keeps values within their bounds, and those of a discrete column on its grid."""

    low: Tensor
    high: Tensor
    pitch: Tensor
    origin: Tensor

    def __init__(self, columns: Sequence[Column], logged: np.ndarray | None) -> None:
        super().__init__()
        low, high = bounds(columns, logged)
        gaps = np.array([(column.num or 1) - 1 for column in columns])
        gridded = (gaps > 0) & np.isfinite(high - low)
        self.gridded = bool(gridded.any())
        pitch = np.where(gridded, high - low, 0) / np.maximum(gaps, 1)
        keep(self, low=low, high=high, pitch=pitch, origin=np.where(gridded, low, 0))

    def clamp(self, values: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(values, self.low), self.high)

    def forward(self, values: Tensor) -> Tensor:
        if self.gridded:
            notches = (values - self.origin) / self.pitch.where(self.pitch > 0, 1)
            values = torch.where(self.pitch > 0, self.origin + self.pitch * notches.round(), values)
        return self.clamp(values)


class Decoder(nn.Module):
    """What a network's outputs mean: a mixture of normals for each number, and logits for each category."""

    centre: Tensor
    spread: Tensor
    fitted: Tensor
    is_category: Tensor
    choices: Tensor
    real: Tensor

    def __init__(
        self, columns: Sequence[Column], logged: np.ndarray | None, base: np.ndarray | None, components: int
    ) -> None:
        """With a `base`, it predicts the change from that."""
        super().__init__()
        self.limits = Limits(columns, logged)
        self.components = components
        centre, spread = moments(columns, logged if logged is None or base is None else logged - base)
        fitted = np.array([column.fit for column in columns])
        values = [column.values if logged is not None else () for column in columns]
        self.most = max(map(len, values))
        self.width = len(columns) * (3 * components + self.most)
        keep(self, centre=centre * (fitted | (base is None)), spread=spread, fitted=fitted)
        keep(
            self,
            is_category=list(map(bool, values)),
            real=[np.arange(self.most) < len(each) for each in values],
        )
        keep(self, choices=np.array([[*each, *[0] * (self.most - len(each))] for each in values], float))


class Prediction:
    """A node's distribution, with independent columns. Densities are of the standardised value."""

    def __init__(self, decoder: Decoder, outputs: Tensor, base: Tensor | None) -> None:
        self.decoder, count = decoder, decoder.components
        table = outputs.unflatten(-1, (len(decoder.centre), -1)) * decoder.fitted[:, None]
        weights, self.means, raw, logits = table.split([count, count, count, decoder.most], -1)
        if count > 1:  # Components that started alike would never part.
            self.means = (
                self.means + torch.linspace(-1, 1, count, device=outputs.device) * decoder.fitted[:, None]
            )
        self.log_weights = weights.log_softmax(-1) if count > 1 else torch.zeros_like(weights)
        low, high = _LOG_STD
        self.log_stds = low + F.softplus(high - F.softplus(high - raw) - low)
        self.log_chances = logits.where(decoder.real, -1e9).log_softmax(-1) if decoder.most else None
        self.origin = decoder.centre if base is None else base + decoder.centre

    def standard(self, values: Tensor) -> Tensor:
        return (values - self.origin) / self.decoder.spread

    @property
    def middle(self) -> Tensor:
        """The mean of the standardised numbers."""
        return (self.log_weights.exp() * self.means).sum(-1)

    def raw(self, standard: Tensor, scores: Tensor | None) -> Tensor:
        """Values in raw units. Each category takes its choice with the highest score."""
        decoder = self.decoder
        numbers = self.origin + decoder.spread * standard
        if scores is None:
            return numbers
        chosen = scores.argmax(-1, keepdim=True) == torch.arange(decoder.most, device=scores.device)
        return torch.where(decoder.is_category, (decoder.choices * chosen).sum(-1), numbers)

    def mean(self) -> Tensor:
        """With the likeliest choice of each category, and not yet within the node's limits."""
        return self.raw(self.middle, self.log_chances)

    def sample(self, noise: Noise) -> Tensor:
        def gumbel(like: Tensor) -> Tensor:
            return like - (-noise.uniform(*like.shape).clamp(min=1e-10).log()).log()

        unit, limits = noise.normal(*self.means.shape[:-1]), self.decoder.limits
        if limits.gridded:
            logistic = _LOGISTIC_SCALE * noise.uniform(*unit.shape).clamp(1e-6, 1 - 1e-6).logit()
            unit = torch.where(limits.pitch > 0, logistic, unit)
        drawn = self.means + self.log_stds.exp() * (unit * self.decoder.fitted)[..., None]
        if self.decoder.components > 1:
            scores = gumbel(self.log_weights)
            drawn = drawn * (scores == scores.amax(-1, keepdim=True))
        return self.raw(drawn.sum(-1), None if self.log_chances is None else gumbel(self.log_chances))

    def log_prob(self, values: Tensor) -> Tensor:
        """For each column. A discrete one has the mass of its grid cell under a logistic."""
        decoder, limits = self.decoder, self.decoder.limits
        distance = (self.standard(values)[..., None] - self.means) * (-self.log_stds).exp()
        parts = -0.5 * distance.square() - self.log_stds - _HALF_LOG_TAU
        if limits.gridded:
            cell = (limits.pitch.where(limits.pitch > 0, 1) / decoder.spread)[:, None] * (
                -self.log_stds
            ).exp()
            above, below = ((distance + side * cell / 2) / _LOGISTIC_SCALE for side in (1, -1))
            has_top, has_bottom = (
                (gap > limits.pitch / 2)[..., None] for gap in (limits.high - values, values - limits.low)
            )
            between = (1 - (-cell / _LOGISTIC_SCALE).exp()).clamp(min=1e-7).log() * (has_top & has_bottom)
            mass = between - F.softplus(-above) * has_top - F.softplus(below) * has_bottom
            parts = torch.where(limits.pitch[:, None] > 0, mass, parts)
        numbers = (self.log_weights + parts).logsumexp(-1) if decoder.components > 1 else parts[..., 0]
        if self.log_chances is not None:
            taken = (values[..., None] == decoder.choices) & decoder.real
            numbers = torch.where(decoder.is_category, (self.log_chances * taken).sum(-1), numbers)
        return numbers * decoder.fitted
