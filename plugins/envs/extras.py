"""The families of envs that come with one of our extras."""

import importlib
import re
import warnings

import gymnasium as gym
from rlx.plugins.envs.doom import Doom

from rlx.core import require

# An id's pattern, the extra, and the module that registers it.
_REGISTERED_ELSEWHERE = (
    (r"ALE/.*|ale_py:.*|\w+NoFrameskip-v[04]", "atari", "ale_py"),
    (r"Vizdoom[^:]*|vizdoom[.:].*", "vizdoom", "vizdoom.gymnasium_wrapper"),
)
# The package of a Gymnasium env's entry point, which is also the extra, and what it imports.
_BUILT_IN = {"box2d": ("Box2D", "pygame"), "mujoco": ("mujoco", "imageio")}


def load(name: str) -> None:
    """Make the id `name` known to Gymnasium, or say what to install."""
    for pattern, extra, module in _REGISTERED_ELSEWHERE:
        if re.fullmatch(pattern, name):
            require(module.partition(".")[0], extra, f"env.id={name}")
            importlib.import_module(module)
    entry_points = [str(spec.entry_point) for spec in gym.registry.values() if name in (spec.id, spec.name)]
    for extra, modules in _BUILT_IN.items():
        if any(point.startswith(f"gymnasium.envs.{extra}") for point in entry_points):
            for module in modules:
                require(module, extra, f"env.id={name}")
            if extra == "mujoco":
                # Or else it repeats each warning for every copy, and logs it in the working directory.
                importlib.import_module("mujoco").set_mju_user_warning(warnings.warn)


def adapt(env: gym.Env) -> gym.Env:
    is_doom = any(base.__module__.startswith("vizdoom.") for base in type(env.unwrapped).__mro__)
    return Doom(env) if is_doom else env
