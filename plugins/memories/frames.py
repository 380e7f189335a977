"""A large observation leaf in a replay memory, with each of its frames stored once."""

from collections import OrderedDict
from typing import Any

import numpy as np


class Frames:
    """Each transition adds the newest frame of its `next_obs` to a ring, and links to older ones.

    Frames are shared only where they are seen to be equal, so nothing is lost whatever the env does. Any
    others, such as an episode's first, are kept aside under negative numbers.
    """

    def __init__(self, example: np.ndarray, depth: int, rows: int, capacity: int) -> None:
        """`example` is `[env, ...]`, with `depth` frames along the axis after that."""
        self.envs, *self.shape = example.shape
        self.depth, self.capacity = depth, capacity
        # The oldest transition's `obs` reaches `depth` steps further back.
        self.slots = capacity + depth * self.envs
        size = example[0].size // depth
        self.ring = np.zeros((self.slots if rows == capacity else rows, size), example.dtype)
        self.links = np.zeros((rows, 2, depth), np.int64)
        self.aside: OrderedDict[int, np.ndarray] = OrderedDict()
        self.latest: tuple[np.ndarray, np.ndarray] | None = None
        """The newest `next_obs`, and its links."""

    @staticmethod
    def row_bytes(example: np.ndarray, depth: int) -> int:
        return example[0].nbytes // depth + 16 * depth

    def _set_aside(self, frames: np.ndarray, first_key: int) -> list[int]:
        keys: list[int] = []
        for position, frame in enumerate(frames):
            if not (position and np.array_equal(frame, frames[position - 1])):
                self.aside[key := -1 - first_key - position] = frame.copy()
            keys.append(key)
        return keys

    def add(self, obs: np.ndarray, next_obs: np.ndarray, number: int) -> None:
        """Store one step of every copy. `number` counts the transitions before it."""
        obs, next_obs = (values.reshape(self.envs, self.depth, -1) for values in (obs, next_obs))
        numbers, keys = number + np.arange(self.envs), 2 * self.depth
        links = np.zeros((self.envs, 2, self.depth), np.int64)
        follows = np.zeros(self.envs, bool)
        if self.latest:
            follows, links[:, 0] = (obs == self.latest[0]).all((1, 2)), self.latest[1]
        for env in np.flatnonzero(~follows).tolist():
            links[env, 0] = self._set_aside(obs[env], (number + env) * keys)
        links[:, 1, :-1], links[:, 1, -1] = links[:, 0, 1:], numbers
        for env in np.flatnonzero((next_obs[:, :-1] != obs[:, 1:]).any((1, 2))).tolist():
            links[env, 1, :-1] = self._set_aside(next_obs[env, :-1], (number + env) * keys + self.depth)
        self.ring[numbers % self.slots] = next_obs[:, -1]
        self.links[numbers % self.capacity] = links
        self.latest = next_obs.copy(), links[:, 1]
        while self.aside and (-1 - next(iter(self.aside))) // keys < number - self.slots:
            self.aside.popitem(last=False)

    def take(self, places: np.ndarray, following: bool) -> np.ndarray:
        """The `obs` at these places of the memory, or the `next_obs`."""
        links = self.links[places, int(following)].ravel()
        frames = self.ring.take(np.maximum(links, 0) % self.slots, 0)
        for index in np.flatnonzero(links < 0).tolist():
            frames[index] = self.aside[links[index]]
        return frames.reshape(*places.shape, *self.shape)

    def saved(self, added: int) -> dict[str, Any]:
        aside = np.array(list(self.aside.values()), self.ring.dtype)
        keys = np.array(list(self.aside), np.int64)
        stored = {"ring": self.ring[:added], "links": self.links[:added], "latest": self.latest}
        return stored | {"keys": keys, "aside": aside}

    def restore(self, saved: dict[str, Any]) -> None:
        self.ring, self.links = refilled(self.ring, saved["ring"]), refilled(self.links, saved["links"])
        self.aside = OrderedDict(zip(saved["keys"].tolist(), saved["aside"], strict=True))
        self.latest = saved["latest"] and tuple(saved["latest"])


def refilled(empty: np.ndarray, saved: np.ndarray) -> np.ndarray:
    """Storage that begins with `saved`. A full one is taken as it is, so that it is never in RAM twice."""
    if len(saved) >= len(empty):
        return saved
    empty[: len(saved)] = saved
    return empty
