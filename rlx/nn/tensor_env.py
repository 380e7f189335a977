"""An env whose step is a function of tensors, which the collector compiles together with the policy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.env import Env, EnvStep
from rlx.core.spaces import Arrays
from rlx.nn.inputs import Tensors
from rlx.ops.noise import Noise

_GENERATOR = "#generator"


class Transition(NamedTuple):
    """Every tensor is `[batch, ...]`."""

    state: Tensors
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    info: Tensors
    """Numbers to log from an episode's last step."""
    penalty: Tensor | None = None
    """Taken off the reward that the agent learns from, and not off the returns."""


class World(nn.Module):
    """The rules of a batch of episodes. As in a loss, shapes are fixed and noise is an input."""

    def begin(self, batch: int, noise: Noise) -> Tensors:
        """The states of new episodes."""
        raise NotImplementedError

    def observe(self, state: Tensors) -> Tensors:
        """By observation leaf."""
        raise NotImplementedError

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        raise NotImplementedError


class Running(nn.Module):
    """A world with the states of its copies, which restart themselves."""

    def __init__(self, world: World, copies: int) -> None:
        super().__init__()
        self.world, self.copies = world, copies
        with torch.no_grad():
            first = world.begin(copies, Noise(torch.Generator()))
        self.names = list(first)
        for position, values in enumerate(first.values()):
            self.register_buffer(f"state{position}", values.clone(memory_format=torch.contiguous_format))

    @property
    def state(self) -> Tensors:
        return {name: getattr(self, f"state{position}") for position, name in enumerate(self.names)}

    @torch.no_grad()
    def forward(self, actions: Tensors, noise: Noise) -> Tensors:
        after = self.world.advance(self.state, actions, noise)
        ended, fresh = after.terminated | after.truncated, self.world.begin(self.copies, noise)
        state = {
            name: torch.where(ended.view(-1, *[1] * (values.ndim - 1)), fresh[name], values)
            for name, values in after.state.items()
        }
        parts = {
            "obs": self.world.observe(state),
            "next": self.world.observe(after.state),
            "info": after.info,
        }
        results = {
            f"env:{part}:{name}": v.clone() for part, tensors in parts.items() for name, v in tensors.items()
        }
        results |= {f"env:{name}": getattr(after, name) for name in ("reward", "terminated", "truncated")}
        for name, buffer in self.state.items():
            buffer.copy_(state[name])
        return results | ({} if after.penalty is None else {"penalty": after.penalty})


def env_step(results: Arrays) -> EnvStep:
    """What a call of `Running` gave, in the form that every env gives."""

    def part(name: str) -> Arrays:
        return {
            key.split(":", 2)[2]: values for key, values in results.items() if key.startswith(f"env:{name}:")
        }

    terminated, truncated = results["env:terminated"], results["env:truncated"]
    ended = np.flatnonzero(terminated | truncated).tolist()
    numbers = {copy: {name: float(values[copy]) for name, values in part("info").items()} for copy in ended}
    return EnvStep(part("obs"), part("next"), results["env:reward"], terminated, truncated, numbers)


class TensorEnv(Env):
    """Set `running`, `observations` and `actions`. Outside training it steps eagerly."""

    running: Running
    penalty: np.ndarray | float = 0.0
    """That of the last call of `step`."""

    @torch.no_grad()
    def observe(self) -> Arrays:
        return {
            name: v.cpu().numpy().copy() for name, v in self.running.world.observe(self.running.state).items()
        }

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
        return env_step(arrays)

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
