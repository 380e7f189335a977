"""The families of envs that come with one of our extras."""

import importlib
import re

import gymnasium as gym

from rlx.core import require

# An id's pattern, the extra, and the module that registers it.
_REGISTERED_ELSEWHERE = (
    (r"ALE/.*|\w+NoFrameskip-v[04]", "atari", "ale_py"),
    (r"Vizdoom.*", "vizdoom", "vizdoom.gymnasium_wrapper"),
)
# The package of a Gymnasium env's entry point, which is also the extra, and what it imports.
_BUILT_IN = {"box2d": ("Box2D", "pygame"), "mujoco": ("mujoco", "imageio")}


def load(name: str) -> None:
    """Make the id `name` known to Gymnasium, or say what to install."""
    for pattern, extra, module in _REGISTERED_ELSEWHERE:
        if name not in gym.registry and re.fullmatch(pattern, name):
            require(module.partition(".")[0], extra, f"env.id={name}")
            importlib.import_module(module)
    entry_points = [str(spec.entry_point) for spec in gym.registry.values() if name in (spec.id, spec.name)]
    for extra, modules in _BUILT_IN.items():
        if any(point.startswith(f"gymnasium.envs.{extra}") for point in entry_points):
            for module in modules:
                require(module, extra, f"env.id={name}")
