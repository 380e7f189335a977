"""An env whose step is a function of tensors, which the collector compiles together with the policy."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from rlx.core.env import Env, EnvStep
from rlx.core.spaces import Arrays
from rlx.nn.inputs import Tensors
from rlx.ops.noise import Noise

T = TypeVar("T")
_GENERATOR = "#generator"


class Transition(NamedTuple):
    """Every tensor is `[batch, ...]`."""

    state: Tensors
    reward: Tensor
    terminated: Tensor
    truncated: Tensor | None = None
    info: Mapping[str, Tensor] = MappingProxyType({})
    """Numbers to log from an episode's last step."""
    penalty: Tensor | None = None
    """Taken off the reward that the agent learns from, and not off the returns."""


class World(nn.Module):
    """The rules of a batch of episodes. As in a loss, shapes are fixed and noise is an input."""

    observation_space: Space
    action_space: Space
    time_limit: int | None = None
    """These three are read by `env=tensor`."""

    def begin(self, batch: int, noise: Noise) -> Tensors:
        """The states of new episodes."""
        raise NotImplementedError

    def observe(self, state: Tensors) -> Tensors:
        """By observation leaf."""
        raise NotImplementedError

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        """`actions` are by leaf too. It must not change `state` in place."""
        raise NotImplementedError


class States(nn.Module):
    """Named tensors as buffers, whose own names could hold no dot."""

    def __init__(self, first: Tensors) -> None:
        super().__init__()
        self.names = list(first)
        for position, values in enumerate(first.values()):
            self.register_buffer(f"state{position}", values.clone(memory_format=torch.contiguous_format))

    @property
    def state(self) -> Tensors:
        return {name: getattr(self, f"state{position}") for position, name in enumerate(self.names)}


def where_ended(ended: Tensor, fresh: Tensor, values: Tensor) -> Tensor:
    return torch.where(ended.view(-1, *[1] * (values.ndim - 1)), fresh, values)


class Running(States):
    """A world with the states of its copies, which restart themselves."""

    def __init__(self, world: World, copies: int) -> None:
        with torch.no_grad():
            super().__init__(world.begin(copies, Noise(torch.Generator())))
        self.world, self.copies = world, copies

    def observe(self) -> Tensors:
        return self.world.observe(self.state)

    @torch.no_grad()
    def forward(self, actions: Tensors, noise: Noise) -> Tensors:
        after = self.world.advance(self.state, actions, noise)
        truncated = torch.zeros_like(after.terminated) if after.truncated is None else after.truncated
        ended, fresh = after.terminated | truncated, self.world.begin(self.copies, noise)
        results = {"reward": after.reward, "terminated": after.terminated, "truncated": truncated}
        for part, tensors in {"next": self.world.observe(after.state), "info": after.info}.items():
            results |= {f"{part}:{name}": values for name, values in tensors.items()}
        results |= {} if after.penalty is None else {"penalty": after.penalty}
        # All is copied first, since any of it may be a view of the buffers.
        results = {name: values.clone() for name, values in results.items()}
        state = {name: where_ended(ended, fresh[name], values) for name, values in after.state.items()}
        for name, buffer in self.state.items():
            buffer.copy_(state[name])
        return results


def part_of(results: dict[str, T], part: str) -> dict[str, T]:
    """The `next` observation or the `info` among the results of `Running`."""
    return {key.partition(":")[2]: values for key, values in results.items() if key.startswith(f"{part}:")}


def endings(results: Arrays) -> dict[int, dict[int, dict[str, float]]]:
    """By step, the copies whose episode ended there, each with its `info`. Results are `[time, env]`."""
    found: dict[int, dict[int, dict[str, float]]] = {}
    info = part_of(results, "info")
    for t, copy in np.argwhere(results["terminated"] | results["truncated"]).tolist():
        numbers = {name: float(values[t, copy]) for name, values in info.items()}
        found.setdefault(t, {})[copy] = {
            name: value for name, value in numbers.items() if math.isfinite(value)
        }
    return found


class TensorEnv(Env):
    """Set `running`, `observations` and `actions`. Outside training it steps eagerly."""

    running: Running
    penalty: np.ndarray | float = 0.0
    """That of the last call of `step`."""

    @torch.no_grad()
    def observe(self) -> Arrays:
        return {name: values.cpu().numpy().copy() for name, values in self.running.observe().items()}

    @torch.no_grad()
    def reset(self, seeds: Sequence[int]) -> Arrays:
        """The copies share one generator, which all the seeds decide."""
        state = self.running.state
        self._generator = torch.Generator(next(iter(state.values())).device)
        self._generator.manual_seed(int(np.random.SeedSequence(list(seeds)).generate_state(1)[0]))
        self._noise = Noise(self._generator)
        for name, values in self.running.world.begin(self.num_envs, self._noise).items():
            state[name].copy_(values)
        return self.observe()

    def step(self, actions: Arrays, active: np.ndarray | None = None) -> EnvStep:
        results = self.running(
            {name: torch.as_tensor(values) for name, values in actions.items()}, self._noise
        )
        arrays = {name: values.numpy() for name, values in results.items()}
        self.penalty = arrays.get("penalty", 0.0)
        ended = endings({name: values[None] for name, values in arrays.items()}).get(0, {})
        flags = arrays["terminated"], arrays["truncated"]
        next_obs = part_of(arrays, "next")
        return EnvStep(self.observe() if ended else next_obs, next_obs, arrays["reward"], *flags, ended)

    def state_dict(self) -> dict[str, Any]:
        # Only `step` draws from the generator, and it runs on the CPU.
        on_cpu = self._generator.device.type == "cpu"
        return self.running.state | ({_GENERATOR: self._generator.get_state()} if on_cpu else {})

    def restore(self, state: dict[str, Any]) -> tuple[Arrays, list[int]]:
        for name, buffer in self.running.state.items():
            buffer.copy_(torch.as_tensor(state[name]))
        if _GENERATOR in state and self._generator.device.type == "cpu":
            self._generator.set_state(torch.tensor(np.asarray(state[_GENERATOR])))
        return self.observe(), []
