"""Turning a step into a function, and then a graph, whose only inputs are tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.fx import GraphModule

from rlx.engine.rewrites import RECURRENT_REWRITES, REWRITES
from rlx.engine.step import Step
from rlx.nn.graphs import named_state
from rlx.nn.recurrent import recurrent_layers
from rlx.ops.noise import Noise


@dataclass(frozen=True)
class Pure:
    run: Callable[..., tuple[()]]
    turns: list[list[Tensor]]
    """For each of the step's turns, the live tensors that it reads and writes."""
    rewrites: dict[Any, Callable[..., Tensor]]


def purified(step: Step) -> Pure:
    """Every parameter and buffer becomes an argument, so that none is frozen into the code."""
    state = named_state(step.module)
    # Tensors that are views of one flat buffer travel as that buffer, since inputs must not overlap.
    storage = {tensor: tensor.untyped_storage().data_ptr() for tensor in state.values()}
    packed = {t for t in storage if t.untyped_storage().nbytes() > t.nbytes or not t.is_contiguous()}
    roots = {address: tensor.detach() for tensor, address in storage.items()}
    roots |= {storage[tensor]: tensor.new_empty(0).set_(tensor.untyped_storage()) for tensor in packed}
    groups: list[dict] = [roots, step.inputs, *step.turns[0]]

    def run(*tensors: Tensor) -> tuple[()]:
        given = iter(tensors)
        own, inputs, pools, outputs = ({key: next(given) for key in group} for group in groups)
        stand_ins = {}
        for tensor, address in storage.items():
            value = own[address]
            if not tensor.is_contiguous():
                value = value.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
            elif tensor in packed:
                value = value.narrow(0, int(tensor.storage_offset()), tensor.numel())
            value = value if value.shape == tensor.shape else value.view(tensor.shape)
            stand_ins[tensor] = value.detach().requires_grad_() if tensor.requires_grad else value
        swapped = {name: stand_ins[tensor] for name, tensor in state.items()}
        results = functional_call(step.module, swapped, (inputs, Noise(pools)), tie_weights=False)
        for key, result in results.items():
            outputs[key].copy_(result)
        return ()

    turns = [[t for group in (roots, step.inputs, *turn) for t in group.values()] for turn in step.turns]
    return Pure(run, turns, RECURRENT_REWRITES if recurrent_layers(step.module) else REWRITES)


def trace(pure: Pure, arguments: list[Tensor]) -> GraphModule:
    """Trace without running."""
    from torch.fx.experimental.proxy_tensor import make_fx  # Slow, and not needed with a warm cache.

    # Fake tensors hold no values: nothing is updated, and no value can be baked in.
    graph = make_fx(pure.run, pure.rewrites, tracing_mode="fake")(*arguments)
    graph.graph.eliminate_dead_code()
    if graph.graph.find_nodes(op="call_function", target=torch.ops.aten._local_scalar_dense.default):
        raise TypeError("it reads a tensor's value, as .item() or float() does")
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.recompile()
    return graph
