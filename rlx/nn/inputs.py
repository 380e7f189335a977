"""From raw observations to what networks take: casts, image layout and normalisation."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.env import ImageLayout
from rlx.core.errors import InputError, suggest
from rlx.core.spaces import MASK, Layout, Leaf
from rlx.nn.normalizers import Normalizer

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Feature:
    """One input of a network, without its batch axis.

    A vector is a float `[width]` and an image a float `[channels, height, width]`. Categories are
    integers `[width]` that count from zero; `choices` says how many values each can take.
    """

    kind: Literal["vector", "image", "categories"]
    shape: tuple[int, ...]
    choices: tuple[int, ...] = ()
    rows: int = 0
    """For a vector that was a table, such as stacked frames or a list of objects: its first axis."""

    @property
    def flat_width(self) -> int:
        """Its width as a vector, with categories one-hot."""
        return sum(self.choices) or math.prod(self.shape)


Features = dict[str, Feature]


def _guess_layout(leaf: Leaf, stacked: bool) -> ImageLayout:
    shape = leaf.shape
    if len(shape) == 2 and leaf.dtype == np.uint8 and min(shape) >= 16 and not stacked:
        return "hw"
    if len(shape) != 3:
        return "flat"
    # A square pair of axes is the picture; failing that, channels are the shorter end.
    square_first, square_last = shape[0] == shape[1], shape[1] == shape[2]
    channels_last = not stacked and (square_first if square_first != square_last else shape[2] <= shape[0])
    if min(shape[:2] if channels_last else shape[1:]) < 5:
        return "flat"
    return "hwc" if channels_last else "chw"


def image_layouts(
    observations: Layout, wanted: ImageLayout | Mapping[str, ImageLayout], stacked: Container[str] = ()
) -> dict[str, ImageLayout]:
    """The layout of every leaf that could be an image, with `auto` decided."""
    candidates = {
        leaf.name: leaf for leaf in observations if not leaf.categorical and len(leaf.shape) in (2, 3)
    }
    if isinstance(wanted, str):
        fitting = [name for name, leaf in candidates.items() if len(leaf.shape) == len(wanted)]
        wanted = dict.fromkeys(fitting or candidates, wanted)
    for name in wanted.keys() - candidates.keys():
        hint = suggest(name, candidates) if candidates else "This env has none."
        raise InputError(f"env.image_layout names '{name}', which is not an image observation. {hint}")
    layouts: dict[str, ImageLayout] = {}
    for name, leaf in candidates.items():
        layout = wanted.get(name, "auto")
        if layout not in ("auto", "flat") and len(layout) != len(leaf.shape):
            raise InputError(f"env.image_layout={layout} does not fit '{name}', of shape {leaf.shape}.")
        layouts[name] = _guess_layout(leaf, name in stacked) if layout == "auto" else layout
    return layouts


class _LeafInput(nn.Module):
    start: Tensor

    def __init__(self, leaf: Leaf, layout: ImageLayout, normalize: bool) -> None:
        super().__init__()
        self.layout = layout
        self.pixels = leaf.dtype == np.uint8 and bool((leaf.high == 255).all())
        if leaf.categorical:
            self.feature = Feature("categories", (leaf.size,), tuple(leaf.choices))
            self.register_buffer("start", torch.tensor(leaf.low.ravel().astype(np.int64)), persistent=False)
        elif layout == "flat":
            self.feature = Feature("vector", (leaf.size,), rows=leaf.shape[0] if len(leaf.shape) > 1 else 0)
        else:
            sizes = dict(zip(layout, leaf.shape, strict=True))
            self.feature = Feature("image", (sizes.get("c", 1), sizes["h"], sizes["w"]))
        self.pixels &= layout != "flat" or not normalize
        measured = normalize and leaf.kind == "box" and not self.pixels
        self.normalizer = Normalizer(leaf.shape) if measured else None

    def forward(self, raw: Tensor) -> Tensor:
        if self.feature.kind == "categories":
            return raw.long().reshape(-1, *self.feature.shape) - self.start
        values = self.normalizer(raw) if self.normalizer else raw.float()
        if self.pixels:
            values = values / 255
        if self.layout == "hwc":
            return values.permute(0, 3, 1, 2)
        return values.reshape(-1, *self.feature.shape)


class Inputs(nn.Module):
    """Turns a batch of raw observation leaves into features."""

    def __init__(self, observations: Layout, layouts: Mapping[str, ImageLayout], normalize: bool) -> None:
        super().__init__()
        self._by_name = {
            leaf.name: _LeafInput(leaf, layouts.get(leaf.name, "flat"), normalize)
            for leaf in observations
            if leaf.name != MASK
        }
        self.leaves = nn.ModuleList(self._by_name.values())
        self.features: Features = {name: part.feature for name, part in self._by_name.items()}
        self.passed = [leaf.name for leaf in observations if leaf.name == MASK]
        """What goes through unchanged: the action mask, and the state of the agent's recurrent layers."""

    @property
    def names(self) -> list[str]:
        return [*self.features, *self.passed]

    def observe(self, raw: Tensors) -> None:
        """Update the normalisers from a batch of observations."""
        for name, part in self._by_name.items():
            if part.normalizer:
                part.normalizer.observe(raw[name])

    def forward(self, raw: Tensors, prefix: str = "") -> Tensors:
        features = {name: part(raw[prefix + name]) for name, part in self._by_name.items()}
        for name in (*self.passed, "carry"):
            if prefix + name in raw:
                features[name] = raw[prefix + name]
        return features
