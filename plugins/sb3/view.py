"""An rlx env as SB3 wants it: a VecEnv with one array or a flat Dict, channels first, counts from zero."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rlx.core import MASK, Arrays, InputError, Layout, Leaf
from rlx.nn import Lesson


def _counted_from_zero(leaf: Leaf) -> spaces.Space:
    if leaf.kind == "multi_binary":
        return spaces.MultiBinary(leaf.size)
    return spaces.Discrete(leaf.choices[0]) if leaf.kind == "discrete" else spaces.MultiDiscrete(leaf.choices)


class Part:
    """One leaf in SB3's form."""

    def __init__(self, leaf: Leaf, layout: str = "flat") -> None:
        self.leaf = leaf
        self.key = "/".join(map(str, leaf.path)).replace(".", "/")  # It will name a torch module.
        self.image = leaf.kind == "box" and layout != "flat"
        self.channels_last = self.image and layout == "hwc"
        self.shape: tuple[int, ...] = () if leaf.kind == "discrete" else (leaf.size,)
        if self.image:
            sizes = dict(zip(layout, leaf.shape, strict=True))
            self.shape = (sizes.get("c", 1), sizes["h"], sizes["w"])
        elif (
            leaf.kind == "box"
            and leaf.shape
            and not is_image_space(spaces.Box(leaf.low, leaf.high, dtype=leaf.low.dtype.type))
        ):
            self.shape = leaf.shape  # For a features extractor of the user's own.

    def space(self) -> spaces.Space:
        if self.leaf.kind != "box":
            return _counted_from_zero(self.leaf)
        low, high = self.arrange(np.stack([self.leaf.low, self.leaf.high]))
        return spaces.Box(low, high, dtype=low.dtype)

    def arrange(self, batch: Any) -> Any:
        """A batch of arrays or tensors with its axes in SB3's order."""
        ordered = batch.swapaxes(2, 3).swapaxes(1, 2) if self.channels_last else batch
        return ordered.reshape(-1, *self.shape)

    def convert(self, batch: np.ndarray) -> np.ndarray:
        return np.array(self.arrange(batch - self.leaf.low if self.leaf.categorical else batch))


class Spaces:
    def __init__(self, observations: Layout, layouts: Mapping[str, str], actions: Layout) -> None:
        if any(leaf.name == MASK or leaf.path[-1:] == (MASK,) for leaf in observations):
            raise InputError("SB3 cannot honour this env's action mask. Use one of rlx's own agents.")
        self.parts = [Part(leaf, layouts.get(leaf.name, "flat")) for leaf in observations]
        self.nested = bool(self.parts[0].leaf.path)
        self.action = Part(actions.leaves[0])

    def join(self, values: list[Any]) -> Any:
        """An observation from one value for each part."""
        return {part.key: v for part, v in zip(self.parts, values, strict=True)} if self.nested else values[0]

    def observation_space(self) -> spaces.Space:
        joined = self.join([part.space() for part in self.parts])
        return spaces.Dict(list(joined.items())) if self.nested else joined  # A list keeps its order.

    def observation(self, obs: Arrays) -> Any:
        return self.join([part.convert(obs[part.leaf.name]) for part in self.parts])

    def env_actions(self, actions: np.ndarray) -> Arrays:
        leaf = self.action.leaf
        values = actions.reshape(-1, *leaf.shape).astype(leaf.dtype)
        # SB3's rescaling can round past a bound.
        return {leaf.name: values + leaf.low if leaf.categorical else values.clip(leaf.low, leaf.high)}


class View(VecEnv):
    """With no lesson it has the spaces alone, which is enough to build a policy."""

    def __init__(self, shapes: Spaces, lesson: Lesson | None, clip_reward: float | None) -> None:
        super().__init__(lesson.num_envs if lesson else 1, shapes.observation_space(), shapes.action.space())
        self.shapes = shapes
        self.lesson: Any = lesson
        self.clip_reward = clip_reward

    def reset(self) -> Any:
        """The current observations: rlx has started the episodes, and each copy resets itself."""
        return self.shapes.observation(self.lesson.observe())

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        step = self.lesson.step(self.shapes.env_actions(self._actions))
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        done = step.terminated | step.truncated
        for copy in np.flatnonzero(done):
            last = [part.convert(step.next_obs[part.leaf.name][copy, None])[0] for part in self.shapes.parts]
            infos[copy]["terminal_observation"] = self.shapes.join(last)
            infos[copy]["TimeLimit.truncated"] = not step.terminated[copy]
        limit = self.clip_reward
        reward = step.reward if limit is None else step.reward.clip(-limit, limit)
        return self.shapes.observation(step.obs), reward.astype(np.float32), done, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """The run closes its env."""
