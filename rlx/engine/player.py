"""A policy that plays episodes, outside training."""

import logging

import torch

from rlx.core.spaces import Arrays
from rlx.engine.tape import Tape
from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise

log = logging.getLogger(__name__)


def _as_arrays(tensors: Tensors) -> Arrays:
    return {name: values.detach().cpu().numpy() for name, values in tensors.items()}


class _Taped:
    """The greedy policy for inputs like `given`, with the results that it gave for those."""

    def __init__(self, policy: Policy, given: Arrays) -> None:
        with torch.inference_mode(False):
            inputs = {name: torch.tensor(values).contiguous() for name, values in given.items()}
            self.tape = Tape([*inputs.values(), *policy.parameters(), *policy.buffers()])
            self.actions, self.kept = map(_as_arrays, self.tape.record(lambda: policy(inputs)))
        self.inputs = _as_arrays(inputs)

    def play(self, given: Arrays) -> None:
        for name, buffer in self.inputs.items():
            buffer[...] = given[name]
        self.tape.play()


class Player:
    """Acts for `batch` episodes at once, and keeps their recurrent state. With a seed it explores."""

    def __init__(self, policy: Policy, batch: int, stochastic_seed: int | None = None) -> None:
        self.policy, self.batch = policy, batch
        self.device = policy.hp.values.device
        self.noise = None
        if stochastic_seed is not None:
            self.noise = Noise(torch.Generator(self.device).manual_seed(stochastic_seed))
        self._repeats = self.noise is None and self.device.type == "cpu"
        self._taped: dict[tuple, _Taped] = {}
        self.reset()

    def reset(self) -> None:
        """Start new episodes."""
        self.state = self.policy.first_state(self.batch, exploring=self.noise is not None)

    def act(self, obs: Arrays) -> Arrays:
        actions, kept = (self._repeat if self._repeats else self._call)(obs | self.state)
        self.state = {name: kept[f"next_{name}"].copy() for name in self.state}
        return {name: values.copy() for name, values in actions.items()}

    @torch.inference_mode()
    def _call(self, given: Arrays) -> tuple[Arrays, Arrays]:
        tensors = {name: torch.as_tensor(values, device=self.device) for name, values in given.items()}
        actions, kept = self.policy(tensors, self.noise)
        return _as_arrays(actions), _as_arrays({f"next_{name}": kept[f"next_{name}"] for name in self.state})

    def _repeat(self, given: Arrays) -> tuple[Arrays, Arrays]:
        layout = tuple((values.shape, values.dtype) for values in given.values())
        if taped := self._taped.get(layout):
            taped.play(given)
        else:
            taped = self._taped[layout] = _Taped(self.policy, given)
            self._repeats = taped.tape.whole
            if not self._repeats:
                log.debug("The policy reads values or draws random numbers, so each action is a whole call.")
        return taped.actions, taped.kept
