"""GRU and LSTM layers. Their state travels beside the observation, so losses need not know of it."""

from typing import Literal

import torch
from torch import Tensor, nn

from rlx.nn.inputs import Tensors
from rlx.nn.layers import linear


class Recurrent(nn.Module):
    """Each row starts from its stored state, apart from those that `inputs["carry"]` joins into sequences.

    Without sequences it leaves the next state in `inputs`, with `next_` in front.
    """

    def __init__(self, cell: Literal["gru", "lstm"], inputs: int, width: int) -> None:
        super().__init__()
        self.cell, self.width = cell, width
        self.number = 0
        """Tells it from the agent's other recurrent layers. `Task.network` sets it."""
        gates = (3 if cell == "gru" else 4) * width
        self.from_input, self.from_state = linear(inputs, gates, gain=1), linear(width, gates, gain=1)

    @property
    def names(self) -> list[str]:
        return [f"state.{part}{self.number}" for part in ("h" if self.cell == "gru" else "hc")]

    def step(self, given: Tensor, state: list[Tensor]) -> list[Tensor]:
        """The gates are in torch's order."""
        hidden, own = state[0], self.from_state(state[0])
        if self.cell == "gru":
            split = 2 * self.width
            reset, keep = (given[:, :split] + own[:, :split]).sigmoid().chunk(2, 1)
            fresh = (given[:, split:] + reset * own[:, split:]).tanh()
            return [fresh + keep * (hidden - fresh)]
        admit, keep, fresh, show = (given + own).chunk(4, 1)
        cell = keep.sigmoid() * state[1] + admit.sigmoid() * fresh.tanh()
        return [show.sigmoid() * cell.tanh(), cell]

    def forward(self, values: Tensor, inputs: Tensors) -> Tensor:
        given, stored = self.from_input(values), [inputs[name] for name in self.names]
        if "carry" not in inputs:
            state = self.step(given, stored)
            inputs.update({f"next_{name}": part for name, part in zip(self.names, state, strict=True)})
            return state[0]
        carry, outputs, state = inputs["carry"][..., None], [], []
        by_time = [part.unflatten(0, (len(carry), -1)).unbind() for part in (given, *stored)]
        for carried, now, *starts in zip(carry, *by_time, strict=True):
            joined = [torch.where(carried, *pair) for pair in zip(state, starts, strict=False)]
            state = self.step(now, joined or starts)
            outputs.append(state[0])
        return torch.cat(outputs)


def recurrent_layers(module: nn.Module) -> list[Recurrent]:
    return [layer for layer in module.modules() if isinstance(layer, Recurrent)]


def state_widths(module: nn.Module) -> dict[str, int]:
    return {name: layer.width for layer in recurrent_layers(module) for name in layer.names}
