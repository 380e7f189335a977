"""Looking over what an env gives, for values that would silently spoil learning."""

import logging
from typing import Any

import numpy as np

from rlx.core.env import Env
from rlx.core.errors import RunError
from rlx.core.spaces import Arrays, Leaf

log = logging.getLogger(__name__)


def _can_be_left(leaf: Leaf) -> bool:
    if leaf.dtype.kind == "b":
        return False
    widest: Any = (np.finfo if leaf.dtype.kind == "f" else np.iinfo)(leaf.dtype)
    return bool((leaf.low > widest.min).any() or (leaf.high < widest.max).any())


class Inspector:
    """NaN and unknown categories stop the run. Sound envs too pass a Box's bounds, so that only warns."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._limited = {
            leaf.name: leaf for leaf in env.observations if leaf.categorical or _can_be_left(leaf)
        }

    def failure(self, step: int, what: str) -> RunError:
        return RunError(f"At step {step:,} the env {self._env.id} {what}")

    def check(self, fields: Arrays, first_step: int) -> None:
        """Fields are `[time, env, ...]`: observation leaves, and the reward."""

        def found(name: str, wrong: np.ndarray, more: str = "") -> RunError:
            place = tuple(np.argwhere(wrong)[0])
            what = f"gave {fields[name][place]} in '{name}' of copy {place[1]}{more}"
            return self.failure(first_step + place[0] * self._env.num_envs, what)

        for name, values in fields.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise found(name, ~np.isfinite(values))
            if (leaf := self._limited.get(name)) and (
                outside := (values < leaf.low) | (values > leaf.high)
            ).any():
                if leaf.categorical:
                    raise found(name, outside, ", outside its space")
                log.warning("%s. It is used as it is.", found(name, outside, ", outside its space"))
                del self._limited[name]
