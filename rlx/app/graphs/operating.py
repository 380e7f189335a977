"""A controller in the form that is exported, run as a plant would run it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.graph.controls import Controller
from rlx.graph.logs import Logs
from rlx.nn.inputs import Tensors

_BATCH = 8192


class Operator:
    """Keeps the controller's `state.*` from one step to the next."""

    def __init__(self, controller: Controller) -> None:
        self.controller, self.controls = controller, controller.controls
        self.state: Tensors = {}

    def reset(self) -> None:
        self.state = {}

    @torch.inference_mode()
    def step(self, measured: Arrays, batch: int) -> Arrays:
        """Episodes may drop out from the end of the batch."""
        state = self.state or {
            name: torch.zeros(batch, width) for name, width in self.controller.state.items()
        }
        given = {name: torch.tensor(values) for name, values in measured.items()}
        results = self.controller(given | {name: values[:batch] for name, values in state.items()})
        self.state = {name: results[f"next_{name}"] for name in state}
        return {name: results[name].numpy().copy() for name in self.controls.names}

    def act(self, values: Any) -> Arrays:
        """From values by node, all `[width]` or all `[batch, width]`, to the controls in that form."""
        widths = {name: self.controls.graph.nodes[name].width for name in self.controls.measured}
        wanted = f"This controller takes a dict of finite numbers by node, with the widths {widths}"
        if not isinstance(values, Mapping) or widths.keys() - values.keys():
            raise InputError(f"{wanted}.")
        try:
            arrays = {name: np.asarray(values[name], np.float32) for name in widths}
        except (TypeError, ValueError) as error:
            raise InputError(f"{wanted}. A text category is its position in `values`.") from error
        single = all(each.ndim < 2 for each in arrays.values())
        arrays = {name: np.atleast_2d(each) for name, each in arrays.items()}
        batch = max(map(len, arrays.values()), default=1)
        for name, each in arrays.items():
            if each.shape != (batch, widths[name]) or not np.isfinite(each).all():
                raise InputError(f"{wanted}. '{name}' does not fit that.")
        if any(len(each) != batch for each in self.state.values()):
            raise InputError("The batch has changed its size within an episode. Call reset() first.")
        return {name: each[0] if single else each for name, each in self.step(arrays, batch).items()}


def shadow(
    controller: Controller, logs: Logs, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, Arrays]:
    """The rows of some stretches of the logs, and what it would do at each. Each stretch is a new episode."""
    lengths, controls = ends - starts, controller.controls
    offsets = np.cumsum(lengths) - lengths
    rows = np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
    if not controller.state:
        offsets, lengths = np.arange(len(rows)), np.ones(len(rows), int)
    chosen = {name: np.empty((len(rows), logs.values[name].shape[1]), np.float32) for name in controls.names}
    longest_first = np.argsort(-lengths, kind="stable")
    for group in np.split(longest_first, range(_BATCH, len(lengths), _BATCH)):
        operator = Operator(controller)
        for step in range(lengths[group[0]]):
            at = offsets[group[lengths[group] > step]] + step
            acted = operator.step({name: logs.values[name][rows[at]] for name in controls.measured}, len(at))
            for name, values in acted.items():
                chosen[name][at] = values
    return rows, chosen
