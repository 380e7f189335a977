"""What tracing a module needs, whether for native code or for ONNX."""

import hashlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.fx import GraphModule


def named_state(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers, for `functional_call` with `tie_weights=False`."""
    # One name for each submodule: functional_call fails to restore one that it reaches by two.
    return {
        name: tensor
        for prefix, part in module.named_modules()
        for members in (part.named_parameters, part.named_buffers)
        for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
    }


def digest(graph: GraphModule, arguments: Sequence[Tensor]) -> str:
    """A hash of all that a graph computes. Its code alone would miss constants and shapes."""
    hashed = hashlib.sha256(graph.code.encode())
    hashed.update(repr([(tensor.shape, tensor.stride(), tensor.dtype) for tensor in arguments]).encode())
    for node in graph.graph.find_nodes(op="get_attr"):
        constant = getattr(graph, str(node.target))
        hashed.update(repr((constant.shape, constant.dtype)).encode())
        hashed.update(constant.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes())
    return hashed.hexdigest()
