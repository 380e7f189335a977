"""Turning a step into a graph whose only inputs are tensors, and naming that graph by its content."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from rlx.engine.step import Step
from rlx.ops.noise import Noise

# A minimax fit of tanh(x) / x on [0, 8], as polynomials in x^2 with the highest power first.
_TANH_FLAT = 8.0
_TANH_TERMS = (
    (1.14751478e-05, 0.00295581089, 0.129303577, 1.0),
    (2.4732435e-07, 0.000239315375, 0.0238357984, 0.462636119, 1.0),
)


@dataclass(frozen=True)
class Trace:
    graph: GraphModule
    arguments: list[Tensor]
    """The live tensors that the graph reads and writes."""

    def digest(self) -> str:
        """A hash of all that the graph computes. Its code alone would miss constants and shapes."""
        digest = hashlib.sha256(self.graph.code.encode())
        digest.update(repr([(t.shape, t.stride(), t.dtype) for t in self.arguments]).encode())
        for node in self.graph.graph.find_nodes(op="get_attr"):
            constant = getattr(self.graph, str(node.target))
            digest.update(repr((constant.shape, constant.dtype)).encode())
            digest.update(constant.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes())
        return digest.hexdigest()


def quick_tanh(x: Tensor) -> Tensor:
    """tanh to within 5e-7 as a ratio of polynomials. The exact one takes a quarter of a small update."""
    if x.dtype != torch.float32:
        return NotImplemented
    x = x.clamp(-_TANH_FLAT, _TANH_FLAT)
    square = x * x

    def polynomial(terms: tuple[float, ...]) -> Tensor:
        total = terms[0] * square + terms[1]
        for term in terms[2:]:
            total = total * square + term
        return total

    top, bottom = map(polynomial, _TANH_TERMS)
    return (x * top / bottom).clamp(-1, 1)


def _state(module: nn.Module) -> dict[str, Tensor]:
    # One name for each submodule: functional_call fails to restore one that it reaches by two.
    return {
        name: tensor
        for prefix, part in module.named_modules()
        for members in (part.named_parameters, part.named_buffers)
        for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
    }


def trace(step: Step) -> Trace:
    """Trace without running. Every parameter and buffer becomes an input, so none is frozen into the code."""
    state = _state(step.module)
    # Tensors that are views of one flat buffer travel as that buffer, since inputs must not overlap.
    storage = {tensor: tensor.untyped_storage().data_ptr() for tensor in state.values()}
    packed = {tensor for tensor in storage if tensor.untyped_storage().nbytes() > tensor.nbytes}
    roots = {address: tensor.detach() for tensor, address in storage.items()}
    roots |= {storage[tensor]: tensor.new_empty(0).set_(tensor.untyped_storage()) for tensor in packed}
    groups: list[dict] = [roots, step.inputs, step.pools, step.outputs]
    arguments = [tensor for group in groups for tensor in group.values()]

    def run(*tensors: Tensor) -> tuple[()]:
        given = iter(tensors)
        own, inputs, pools, outputs = ({key: next(given) for key in group} for group in groups)
        stand_ins = {}
        for tensor, address in storage.items():
            value = own[address]
            if tensor in packed:
                value = value.narrow(0, int(tensor.storage_offset()), tensor.numel())
            value = value if value.shape == tensor.shape else value.view(tensor.shape)
            stand_ins[tensor] = value.detach().requires_grad_() if tensor.requires_grad else value
        swapped = {name: stand_ins[tensor] for name, tensor in state.items()}
        results = functional_call(step.module, swapped, (inputs, Noise(pools)), tie_weights=False)
        for key, result in results.items():
            outputs[key].copy_(result)
        return ()

    # Fake tensors hold no values: nothing is updated, and no value can be baked in.
    graph = make_fx(run, {torch.ops.aten.tanh.default: quick_tanh}, tracing_mode="fake")(*arguments)
    graph.graph.eliminate_dead_code()
    if graph.graph.find_nodes(op="call_function", target=torch.ops.aten._local_scalar_dense.default):
        raise TypeError("it reads a tensor's value, as .item() or float() does")
    used = []
    for node, tensor in zip(graph.graph.find_nodes(op="placeholder"), arguments, strict=True):
        if node.users:
            used.append(tensor)
        else:
            graph.graph.erase_node(node)
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.recompile()
    return Trace(graph, used)
