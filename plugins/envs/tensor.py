"""Envs that are written as torch functions, and so are compiled with the policy."""

import contextlib
import importlib
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, TypeVar

import numpy as np
import torch
from rlx.plugins.envs.classic import WORLDS

from rlx.core import Arrays, Count, EnvConfig, InputError, Layout, describe, register, settings
from rlx.nn import Running, TensorEnv, Tensors, Transition, World
from rlx.ops import Noise

T = TypeVar("T")
_AGE = "#age"


@settings
class TensorConfig(EnvConfig):
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: Count | None = None


def _make(config: TensorConfig) -> World:
    module, _, name = config.id.rpartition(":")
    if not module and name not in WORLDS:
        raise InputError(
            f"There is no tensor env called '{name}'. Use {' or '.join(WORLDS)}, or name a World of your "
            "own, as in env.id=my_worlds:Tank."
        )
    try:
        cls = getattr(importlib.import_module(module), name) if module else WORLDS[name]
        # A config may be a stranger's, so nothing but a World is ever called.
        if not (isinstance(cls, type) and issubclass(cls, World)):
            raise TypeError("it is not a subclass of rlx.nn.World")
        with torch.random.fork_rng([]):  # Training and evaluation must get one and the same world.
            torch.default_generator.manual_seed(0)
            return cls(**config.kwargs)
    except Exception as error:
        raise InputError(f"env.id={config.id} cannot be made. {describe(error)}") from error


def _own(state: Tensors) -> Tensors:
    return {name: values for name, values in state.items() if name != _AGE}


class _Limited(World):
    """Adds the time limit, casts observations to their space's type, and makes new tensors on its device."""

    zero: torch.Tensor

    def __init__(self, world: World, observations: Layout, time_limit: int | None) -> None:
        super().__init__()
        self.world, self.time_limit = world, time_limit
        self.dtypes = {name: torch.from_numpy(v).dtype for name, v in observations.zeros(1).items()}
        self.register_buffer("zero", torch.tensor(0))

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        with contextlib.nullcontext() if self.zero.is_cpu else self.zero.device:
            return method(*arguments)

    def begin(self, batch: int, noise: Noise) -> Tensors:
        return self._call(self.world.begin, batch, noise) | {_AGE: self.zero.expand(batch)}

    def observe(self, state: Tensors) -> Tensors:
        obs = self._call(self.world.observe, _own(state))
        return {name: obs[name].to(dtype) for name, dtype in self.dtypes.items()}

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        after, age = self._call(self.world.advance, _own(state), actions, noise), state[_AGE] + 1
        truncated = after.truncated
        if self.time_limit:
            truncated = age >= self.time_limit if truncated is None else truncated | (age >= self.time_limit)
        return after._replace(state=after.state | {_AGE: age}, truncated=truncated)


def _shapes(tensors: Any) -> dict[str, list[int]]:
    return {name: list(values.shape) for name, values in tensors.items()}


@torch.no_grad()
def _check(world: World, observations: Layout, actions: Layout) -> None:
    """A wrong shape could broadcast silently, so one step is tried, on a batch that no width equals."""
    noise, batch = Noise(torch.Generator()), 7
    state = world.begin(batch, noise)
    if any(shape[:1] != [batch] for shape in _shapes(state).values()):
        raise ValueError(f"begin({batch}) gives {_shapes(state)}, but each must start with the batch")
    kept = [values.clone() for values in (*state.values(), *world.buffers())]
    taken = {leaf.name: torch.from_numpy(np.stack([leaf.example] * batch)) for leaf in actions}
    after = world.advance(dict(state), taken, noise)
    if not all(map(torch.equal, (*state.values(), *world.buffers()), kept)):
        raise ValueError("advance changes the state or a buffer in place. Give all that changes as new state")
    flags = {name: flag for name in ("terminated", "truncated") if (flag := getattr(after, name)) is not None}
    numbers = flags | {"reward": after.reward} | dict(after.info)
    numbers |= {} if after.penalty is None else {"penalty": after.penalty}
    for what, found, wanted in (
        ("observe gives", _shapes(world.observe(state)), _shapes(observations.zeros(batch))),
        ("advance gives the state", _shapes(after.state), _shapes(state)),
        ("advance gives", _shapes(numbers), {name: [batch] for name in numbers}),
    ):
        if found != wanted:
            raise ValueError(f"{what} {found}, where {wanted} is needed")
    for name, values in after.state.items():
        if values.is_floating_point() and not state[name].is_floating_point():
            raise ValueError(f"begin gives '{name}' as whole numbers, which would round it at every step")
    if any(flag.dtype != torch.bool for flag in flags.values()):
        raise ValueError("terminated and truncated must be of type bool")


@register("tensor")
class Tensor(TensorEnv):
    """A World: an env as torch functions, compiled with the policy."""

    Config = TensorConfig

    def __init__(self, config: TensorConfig) -> None:
        super().__init__(config)
        world = _make(config)
        try:
            self.observations = Layout(world.observation_space, "obs")
            self.actions = Layout(world.action_space, "action")
            _check(world, self.observations, self.actions)
        except Exception as error:
            raise InputError(f"The World {config.id} does not work. {describe(error)}") from error
        self.time_limit = config.max_episode_steps or world.time_limit
        self.running = Running(_Limited(world, self.observations, self.time_limit), config.num_envs)

    @torch.no_grad()
    def reset(self, seeds: Sequence[int]) -> Arrays:
        """Each copy's first state comes from its own seed, so that their number changes no score."""
        super().reset(seeds)
        state = self.running.state
        generator = torch.Generator(state[_AGE].device)
        for copy, seed in enumerate(seeds):
            for name, values in self.running.world.begin(1, Noise(generator.manual_seed(seed))).items():
                state[name][copy] = values[0]
        return self.observe()
