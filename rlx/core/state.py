"""State that is found, not listed, so that a new plugin resumes exactly with no code for it."""

import dataclasses
import random
from collections import deque
from typing import Any

import numpy as np


def capture(value: Any) -> Any:
    """`value` as a tree of arrays and JSON values. Arrays are not copied."""
    if hasattr(value, "state_dict"):
        return capture(value.state_dict())
    if isinstance(value, np.random.Generator):
        return capture(value.bit_generator.state)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | bool | int | float | str | None):
        return value
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: capture(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [capture(item) for item in value]
    raise TypeError(
        f"A {type(value).__name__} cannot go into a checkpoint. Keep state in arrays, numbers, generators, "
        "lists and dicts with text keys, or write state_dict and load_state_dict."
    )


def restore(current: Any, saved: Any) -> Any:
    """`saved` in the form of `current`, which is changed in place where it can be."""
    if hasattr(current, "load_state_dict"):
        current.load_state_dict(
            restore(current.state_dict(), saved) if hasattr(current, "buffers") else saved
        )
    elif isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
    elif isinstance(current, np.ndarray) and current.shape == np.shape(saved):
        current[...] = saved
    elif hasattr(current, "detach"):
        current.detach().copy_(current.new_tensor(saved))
    elif isinstance(current, dict) and isinstance(saved, dict):
        return {key: restore(current.get(key), item) for key, item in saved.items()}
    elif isinstance(current, deque):
        return deque(saved, current.maxlen)
    elif isinstance(current, list | tuple) and isinstance(saved, list) and len(current) == len(saved):
        items = list(map(restore, current, saved))
        return items if isinstance(current, list) else tuple(items)
    else:
        return saved
    return current


class Stateful:
    """Saves every attribute, apart from frozen dataclasses such as configs."""

    def _changing(self) -> dict[str, Any]:
        def frozen(value: Any) -> bool:
            return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]

        return {name: value for name, value in vars(self).items() if not frozen(value)}

    def state_dict(self) -> dict[str, Any]:
        return capture(self._changing())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            setattr(self, name, restore(vars(self).get(name), saved))


class GlobalRandom:
    """Python's and NumPy's shared generators, which many users' envs draw from."""

    @staticmethod
    def seed(seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)

    @staticmethod
    def state_dict() -> dict[str, Any]:
        version, words, gauss = random.getstate()
        return {"python": [version, np.array(words), gauss], "numpy": np.random.get_state(legacy=False)}

    @staticmethod
    def load_state_dict(state: dict[str, Any]) -> None:
        version, words, gauss = state["python"]
        random.setstate((version, tuple(words.tolist()), gauss))
        np.random.set_state(state["numpy"])
