"""Exporting a policy or a graph as one ONNX file that has been checked against torch."""

import contextlib
import copy
import functools
import importlib.metadata
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.func import functional_call

from rlx.core import cache
from rlx.core.errors import RunError, describe
from rlx.core.spaces import Arrays
from rlx.io.run_folder import write_atomically
from rlx.nn.graphs import digest, named_state, uncollected
from rlx.nn.shipped import SCORES, Shipped

FORMAT = 1
_OPSET = 18
_CHECKED_BATCHES = (1, 2, 7, 64)


class _Flat(nn.Module):
    """A shipped module with flat arguments."""

    def __init__(self, shipped: Shipped, example: Arrays) -> None:
        super().__init__()
        self.shipped = shipped
        self.inputs = list(example)
        names = shipped({name: torch.from_numpy(values[:2]) for name, values in example.items()})
        self.outputs = sorted(names, key=lambda name: name == SCORES)

    def forward(self, *leaves: Tensor) -> tuple[Tensor, ...]:
        results = self.shipped(dict(zip(self.inputs, leaves, strict=True)))
        return tuple(results[name] for name in self.outputs)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _rows(observations: Arrays, count: int) -> Arrays:
    """`count` rows, spread over the observations."""
    picked = np.linspace(0, len(next(iter(observations.values()))) - 1, count).astype(int)
    return {name: values[picked] for name, values in observations.items()}


class _Weightless(nn.Module):
    """The flat policy with its weights as further arguments, so that one graph serves every checkpoint."""

    def __init__(self, flat: _Flat) -> None:
        super().__init__()
        self.call = functools.partial(functional_call, flat, tie_weights=False)
        self.names = list(named_state(flat))

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        count = len(self.names)
        return self.call(dict(zip(self.names, tensors[-count:], strict=True)), tensors[:-count])


def _name_casts(model: onnx.ModelProto) -> None:
    """ONNX Runtime warns whoever loads a file in which CastLike works on constants, as a one-hot's does."""
    typed = onnx.shape_inference.infer_shapes(model).graph
    types = {each.name: each.type.tensor_type.elem_type for each in (*typed.input, *typed.value_info)}
    for node in model.graph.node:
        if node.op_type == "CastLike" and types.get(node.input[1]):
            node.op_type = "Cast"
            node.attribute.append(onnx.helper.make_attribute("to", types[node.input.pop()]))


def _convert(flat: _Flat, observations: Arrays) -> onnx.ModelProto:
    weightless, weights = _Weightless(flat).eval(), named_state(flat)
    # An example batch of 1 would fix the batch size.
    leaves = {name: torch.from_numpy(values) for name, values in _rows(observations, 2).items()}
    example = tuple(tensor.detach().clone() for tensor in (leaves | weights).values())
    inputs, outputs = [*leaves, *weights], flat.outputs

    def export(path: Path) -> None:
        batch = torch.export.Dim("batch")
        with _quiet(), uncollected():
            program = torch.onnx.export(
                weightless,
                example,
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=(tuple({0: batch} if name in leaves else {} for name in inputs),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
                optimize=False,  # Its optimiser drops `+ 1e-8` as if it were `+ 0`.
            )
        assert program is not None
        model = program.model_proto
        graph = model.graph
        if any(each.type.tensor_type.shape.dim[0].dim_value for each in graph.input[: len(leaves)]):
            raise RunError("the policy's code fixes the batch size, as len(tensor) does. Use tensor.shape[0]")
        # The exporter notes this machine's source paths on every part.
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            del part.metadata_props[:]
        path.write_bytes(model.SerializeToString())

    traced = digest(weightless, example)
    key = cache.key(
        traced, inputs, outputs, FORMAT, _OPSET, torch.__version__, importlib.metadata.version("onnxscript")
    )
    model = onnx.load_from_string(cache.fetch(key, ".onnx", export).read_bytes())
    _name_casts(model)
    read = {name for node in model.graph.node for name in node.input}
    del model.graph.input[len(leaves) :]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items() if name in read
    )
    return model


def _run(model: onnx.ModelProto, batches: list[Arrays]) -> list[list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return [runtime.run(None, batch) for batch in batches]


def _compare(name: str, found: np.ndarray, wanted: Tensor, tolerance: float | None) -> None:
    expected = wanted.numpy()
    if found.shape != expected.shape or found.dtype != expected.dtype:
        raise RunError(
            f"{name} is {found.dtype}{found.shape} where torch gives {expected.dtype}{expected.shape}"
        )
    if tolerance is None:
        return
    gap = np.abs(found.astype(float) - expected).max()
    if not gap <= (tolerance * max(1.0, np.abs(expected).max()) if expected.dtype.kind == "f" else 0):
        raise RunError(f"{name} differs from torch's by {gap:.3g} at batch size {len(found)}")


@torch.no_grad()
def _check_and_strip(model: onnx.ModelProto, flat: _Flat, observations: Arrays) -> None:
    batches = [_rows(observations, size) for size in _CHECKED_BATCHES]
    all_scores: list[Any] = [None] * len(batches)
    if SCORES in flat.outputs:
        all_scores = [outputs[-1] for outputs in _run(model, batches)]
        del model.graph.output[-1]
    for batch, scores, outputs in zip(batches, all_scores, _run(model, batches), strict=True):
        given = {name: torch.from_numpy(values) for name, values in batch.items()}
        wanted = flat.shipped(given, None if scores is None else torch.from_numpy(scores))
        if scores is not None:
            _compare("the network's output", scores, wanted[SCORES], 1e-4)
        for name, values in zip(flat.outputs, outputs, strict=False):
            tolerance = 1e-3 if values.dtype == np.float16 else 1e-4
            _compare(f"'{name}'", values, wanted[name], tolerance if flat.shipped.repeatable else None)


def export(shipped: Shipped, observations: Arrays, metadata: dict[str, Any], path: Path) -> None:
    """Write it to `path`, if the file agrees with torch on these real inputs."""
    try:
        flat = _Flat(copy.deepcopy(shipped).cpu().eval().requires_grad_(False), observations).eval()
        model = _convert(flat, observations)
        _check_and_strip(model, flat, observations)
    except Exception as error:
        raise RunError(f"The ONNX export failed, so no file was written: {describe(error)}") from error
    entries = {"format": FORMAT} | metadata
    onnx.helper.set_model_props(model, {f"rlx.{key}": json.dumps(value) for key, value in entries.items()})
    write_atomically(path, model.SerializeToString())
