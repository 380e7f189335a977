"""Gymnasium spaces as flat lists of named arrays. Containers are flattened here and nowhere else."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlx.core.errors import InputError

Arrays = dict[str, np.ndarray]
"""Arrays by leaf or field name, with the batch axes first."""

MASK = "action_mask"
"""The observation leaf that says which choices are allowed: those of every discrete action, end to end."""

# Envs often write the largest float where they mean "no bound".
_UNBOUNDED = 1e18


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array of an observation or action. `low` and `high` are inclusive and have its shape."""

    name: str
    path: tuple[Any, ...]
    kind: Literal["box", "discrete", "multi_discrete", "multi_binary"]
    low: np.ndarray
    high: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def dtype(self) -> np.dtype:
        return self.low.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def categorical(self) -> bool:
        return self.kind in ("discrete", "multi_discrete")

    @property
    def choices(self) -> list[int]:
        """How many values each element of a categorical leaf can take."""
        return (self.high.astype(np.int64) - self.low + 1).ravel().tolist()

    @property
    def bounded(self) -> np.ndarray:
        """Which elements have both bounds."""
        return (self.low.astype(np.float64) > -_UNBOUNDED) & (self.high.astype(np.float64) < _UNBOUNDED)

    @property
    def example(self) -> np.ndarray:
        """The valid value that is nearest to zero."""
        return np.asarray(np.clip(np.zeros_like(self.low), self.low, self.high))

    def rows(self, values: np.ndarray) -> list[Any]:
        return values.tolist() if self.kind == "discrete" else [np.array(row) for row in values]

    def describe(self) -> dict[str, Any]:
        """The leaf as JSON. A bound that all elements share is given once, and no bound is null."""

        def bound(values: np.ndarray) -> Any:
            shown = np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values
            return np.where(np.isfinite(shown), shown.astype(object), np.array(None)).tolist()

        shape = {"kind": self.kind, "shape": list(self.shape), "dtype": self.dtype.name}
        return shape | {"low": bound(self.low), "high": bound(self.high)}


def _leaves(space: spaces.Space, name: str, path: tuple[Any, ...]) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, child in children:
            yield from _leaves(child, f"{name}.{key}" if name else str(key), (*path, key))
    elif isinstance(space, spaces.Box):
        yield Leaf(name, path, "box", space.low, space.high)
    elif isinstance(space, spaces.Discrete):
        low, high = (np.array(end, space.dtype) for end in (space.start, space.start + (space.n - 1)))
        yield Leaf(name, path, "discrete", low, high)
    elif isinstance(space, spaces.MultiDiscrete):
        yield Leaf(name, path, "multi_discrete", space.start, space.start + (space.nvec - 1))
    elif isinstance(space, spaces.MultiBinary):
        yield Leaf(name, path, "multi_binary", np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8))
    else:
        raise InputError(
            f"'{name}' is a {type(space).__name__} space, which has no fixed shape. Wrap the env so that it "
            "uses Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of these."
        )


def _nest(space: spaces.Space, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nest(child, values) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(child, values) for child in space)
    return next(values)


def _whole(parts: Sequence[Any], leaf: Leaf) -> np.ndarray:
    """A cast would silently turn 0.7 into 0, or 300 into 44."""
    given = np.array(parts)
    if given.dtype == leaf.low.dtype:
        return given
    with np.errstate(invalid="ignore"):
        array = given.astype(leaf.low.dtype)
    if leaf.name != MASK and (changed := given[array != given]).size:
        raise ValueError(f"'{leaf.name}' holds {changed[0]}, but its space says {leaf.dtype}")
    return array


def flat_mask(mask: Any, actions: spaces.Space | None, batch: tuple[int, ...] = ()) -> np.ndarray:
    """An env's mask as the leaf `MASK`. Gymnasium nests one as it does the action space."""
    if isinstance(mask, Mapping) and isinstance(actions, spaces.Dict):
        parts = [flat_mask(mask[key], child, batch) for key, child in actions.items() if key in mask]
    elif isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        children: Any = [None] * len(mask)
        if isinstance(actions, spaces.Tuple) and len(actions) == len(mask):
            children = actions
        pairs = zip(mask, children, strict=True)
        parts = [flat_mask(part, child, batch) for part, child in pairs if part is not None]
    else:
        return (np.reshape(mask, (*batch, -1)) != 0).astype(np.int8)
    return np.concatenate([np.zeros((*batch, 0), np.int8), *parts], -1)


class Layout:
    """A space's leaves, named as in an exported policy: `obs`, or `obs.goal.0` inside containers."""

    def __init__(self, space: spaces.Space, root: str) -> None:
        self.space = space
        self.leaves = tuple(_leaves(space, root, ()))
        if not self.leaves or any(leaf.size == 0 for leaf in self.leaves):
            raise InputError(f"The space of '{root}' has an empty part: {space}. Remove it from the env.")
        for name, count in Counter(leaf.name for leaf in self.leaves).items():
            if count > 1:
                raise InputError(f"Two parts of the space are both called '{name}'. Rename one of the keys.")

    def __iter__(self) -> Iterator[Leaf]:
        return iter(self.leaves)

    def zeros(self, *batch: int) -> Arrays:
        return {leaf.name: np.zeros((*batch, *leaf.shape), leaf.dtype) for leaf in self.leaves}

    def stack(self, values: Sequence[Any]) -> Arrays:
        """Values of the space as one new array for each leaf."""
        stacked = {}
        for leaf in self.leaves:
            parts = values
            for key in leaf.path:
                parts = [part[key] for part in parts]
            array = np.array(parts, leaf.low.dtype) if leaf.low.dtype.kind == "f" else _whole(parts, leaf)
            if array.shape[1:] != leaf.low.shape:
                # A bare number for a Box of one element is common, and harmless.
                if array.size != len(parts) or leaf.size != 1:
                    raise ValueError(
                        f"'{leaf.name}' has shape {array.shape[1:]}, but its space says {leaf.shape}"
                    )
                array = array.reshape(len(parts), *leaf.shape)
            stacked[leaf.name] = array
        return stacked

    def unstack(self, arrays: Arrays) -> list[Any]:
        """A value of the space for each row, as envs expect it: ints for Discrete, or else new arrays."""
        columns = [leaf.rows(arrays[leaf.name]) for leaf in self.leaves]
        if not self.leaves[0].path:
            return columns[0]
        return [_nest(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def describe(self) -> dict[str, Any]:
        return {leaf.name: leaf.describe() for leaf in self.leaves}
