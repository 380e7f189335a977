"""One update shared among the processes of a torch.distributed group.

Every process has the whole batch and works out the whole loss, but runs each network, where the work is, on
its share of the rows alone. So a loss may take statistics over the batch, and still gives what one process
would give.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch import distributed as group

from rlx.engine.step import Step, Turn
from rlx.engine.update import Update
from rlx.nn.inputs import Tensors
from rlx.nn.layers import dropping_out
from rlx.nn.network import Network
from rlx.ops.noise import Noise


def _own(rows: Tensor, steps: int) -> Tensor:
    """This process's rows. Where they are sequences of `steps`, it gets whole ones."""
    return rows.unflatten(0, (steps, group.get_world_size(), -1))[:, group.get_rank()].flatten(0, 1)


def _joined(rows: Tensor, steps: int) -> Tensor:
    shares = [rows.new_empty(rows.shape) for _ in range(group.get_world_size())]
    group.all_gather(shares, rows.contiguous())
    return torch.stack([share.unflatten(0, (steps, -1)) for share in shares], 1).flatten(0, 2)


class _Dealt(torch.autograd.Function):
    """Rows going into a network, or coming out of it.

    Gradients inside are scaled up by the number of processes. Their mean is then right for every weight.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, steps: int, inward: bool) -> Tensor:
        context.steps, context.inward = steps, inward
        return _own(rows, steps).clone() if inward else _joined(rows, steps)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        size = group.get_world_size()
        return (
            (_joined(grad, context.steps) / size if context.inward else _own(grad, context.steps) * size),
            None,
            None,
        )


class _OwnNoise(NamedTuple):
    """For dropout: this process's rows of what one process would have drawn."""

    whole: Noise
    steps: int

    def uniform(self, rows: int, *shape: int) -> Tensor:
        return _own(self.whole.uniform(rows * group.get_world_size(), *shape), self.steps)


def _forward(network: nn.Module, noise: Noise, inputs: Tensors) -> Tensor:
    whole = partial(type(network).forward, network)
    steps = len(inputs["carry"]) if "carry" in inputs else 1
    rows = {name: values for name, values in inputs.items() if name != "carry"}
    if any(len(values) % (steps * group.get_world_size()) for values in rows.values()):
        return whole(inputs)
    own = {name: _Dealt.apply(values, steps, True) for name, values in rows.items()}
    if "carry" in inputs:
        own["carry"] = _own(inputs["carry"].flatten(), steps).view(steps, -1)
    with dropping_out(network, cast(Noise, _OwnNoise(noise, steps))):
        return _Dealt.apply(whole(own), steps, False)


def _outermost_networks(module: nn.Module) -> set[nn.Module]:
    if isinstance(module, Network):
        return {module}
    return set().union(*map(_outermost_networks, module.children()))


class SharedUpdate(Update):
    def agreed(self, grad: Tensor) -> Tensor:
        group.all_reduce(grad)
        return grad / group.get_world_size()

    @contextlib.contextmanager
    def _dealing(self, noise: Noise) -> Iterator[None]:
        """Only during the update: acting and evaluation are the first process's alone."""
        networks = _outermost_networks(self.agent)
        for network in networks:
            network.forward = partial(_forward, network, noise)
        try:
            yield
        finally:
            for network in networks:
                del network.forward

    def forward(self, fields: Tensors, noise: Noise, period: int) -> Tensors:
        with self._dealing(noise):
            return super().forward(fields, noise, period)


def send(tensor: Tensor) -> None:
    """Give every process the first one's values."""
    group.broadcast(tensor.detach().view(-1).view(torch.uint8), 0)


class SharedStep(Step):
    def _run_eagerly(self, turn: Turn) -> None:
        for tensor in (*self.inputs.values(), *turn.pools.values()):
            send(tensor)
        super()._run_eagerly(turn)
