"""`env.preprocess`: a chain of steps for each array of the observation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from rlx.plugins.envs.steps import STEPS, Source, Step

from rlx.core import MASK, InputError, Layout, Leaf, suggest

Entry = str | dict[str, Any]
"""A step or a wrapper: its name alone, or `{name: arguments}`."""
Change = Callable[[Any, bool], Any]
"""From a part of an observation, and whether it starts an episode, to what the agent sees of it."""


def name_and_argument(entry: Entry, setting: str) -> tuple[str, Any]:
    if isinstance(entry, str):
        return entry, None
    if len(entry) != 1:
        raise InputError(f"Each entry of {setting} is a name, or {{name: arguments}}. {entry} is neither.")
    return next(iter(entry.items()))


def _children(space: spaces.Space, name: str) -> list[tuple[Any, str, spaces.Space]]:
    """The key, name and space of each part of a container."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return []
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [(key, f"{name}.{key}" if name else str(key), child) for key, child in parts]


def _names(space: spaces.Space, name: str) -> Iterator[str]:
    yield name
    for _, inner, child in _children(space, name):
        yield from _names(child, inner)


def _space(leaf: Leaf) -> spaces.Space:
    if leaf.kind == "multi_discrete":
        return spaces.MultiDiscrete(np.reshape(leaf.choices, leaf.shape), leaf.dtype.type, start=leaf.low)
    if leaf.kind == "multi_binary":
        return spaces.MultiBinary(leaf.shape)
    return spaces.Box(leaf.low, leaf.high, dtype=leaf.dtype.type)


def _step(before: Step, entry: Entry) -> Step:
    name, argument = name_and_argument(entry, "env.preprocess")
    try:
        if name not in STEPS:
            raise ValueError(f"there is no such step. {suggest(name, [*STEPS, 'drop'])}")
        if argument is not None and not STEPS[name].takes_argument:
            raise ValueError("it takes no argument")
        with np.errstate(over="ignore"):  # The largest float, as a bound, may well become infinite.
            return STEPS[name](before, argument)
    except ValueError as error:
        raise InputError(
            f"env.preprocess cannot apply {entry} to '{before.leaf.name}', of shape {before.leaf.shape}: "
            + (str(error) if str(error).endswith((".", "?")) else f"{error}.")
        ) from error


class Preprocess(gym.Wrapper):
    """The steps of a container apply to each of its parts that has none of its own."""

    def __init__(
        self, env: gym.Env, wanted: Mapping[str, Sequence[Entry]], root: str, stacked: Mapping[str, int]
    ) -> None:
        super().__init__(env)
        names = set(_names(env.observation_space, root)) - {"", MASK}
        for name in wanted.keys() - names:
            raise InputError(
                f"env.preprocess names '{name}', which is not in the observation. {suggest(name, names)}"
            )
        self._wanted, self._stacked = wanted, stacked
        self.stacked: dict[str, int] = {}
        self.changed: set[str] = set()
        built = self._build(env.observation_space, root, ())
        if built is None:
            raise InputError("env.preprocess drops the whole observation. Keep a part of it.")
        self.observation_space, self._change = built

    def _build(
        self, space: spaces.Space, name: str, inherited: Sequence[Entry]
    ) -> tuple[spaces.Space, Change] | None:
        entries = self._wanted.get(name, inherited)
        if not (children := _children(space, name)):
            return None if "drop" in entries else self._chain(space, name, entries)
        parts = {
            key: built for key, inner, child in children if (built := self._build(child, inner, entries))
        }
        changes = {key: change for key, (_, change) in parts.items()}
        if not parts:
            return None
        if isinstance(space, spaces.Dict):
            return (
                spaces.Dict([(key, child) for key, (child, _) in parts.items()]),
                lambda value, first: {key: change(value[key], first) for key, change in changes.items()},
            )
        # Later parts of a tuple move up when one is dropped, and their names with them.
        for position, key in enumerate(parts):
            old, new = f"{name}.{key}.", f"{name}.{position}."
            for leaf in [leaf for leaf in self.stacked if f"{leaf}.".startswith(old)]:
                self.stacked[f"{leaf}.".replace(old, new, 1)[:-1]] = self.stacked.pop(leaf)
        return (
            spaces.Tuple([child for child, _ in parts.values()]),
            lambda value, first: tuple(change(value[key], first) for key, change in changes.items()),
        )

    def _chain(self, space: spaces.Space, name: str, entries: Sequence[Entry]) -> tuple[spaces.Space, Change]:
        steps: list[Step] = [Source(Layout(space, name).leaves[0], self._stacked.get(name, 1))]
        for entry in entries:
            steps.append(_step(steps[-1], entry))
        if steps[-1].frames > 1:
            self.stacked[name] = steps[-1].frames
        if not entries:
            return space, lambda value, first: value
        self.changed.add(name)

        def change(value: Any, first: bool) -> np.ndarray:
            for step in steps:
                value = step.first(value) if first else step(value)
            return value

        return _space(steps[-1].leaf), change

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._change(obs, True), info

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        return self._change(obs, False), *rest
