"""A module's forward as a call on fixed buffers, which runs eagerly, natively or in a CUDA graph."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.spaces import Arrays
from rlx.nn.inputs import Tensors
from rlx.ops.noise import Noise

T = TypeVar("T")


def _host_buffer(like: Tensor, device: torch.device) -> Tensor:
    return torch.zeros(like.shape, dtype=like.dtype, pin_memory=device.type == "cuda")


class Step:
    """Calls `module(inputs, noise)`, which gives a dict of tensors and may change its own state in place.

    Native code checks nothing about its inputs, so the step owns them: each call copies into buffers of
    the example's shapes and dtypes.
    """

    def __init__(
        self, name: str, module: nn.Module, example: Arrays, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.name = name
        self.module = module
        self.rng = rng
        self.device = device
        self._on_gpu = device.type == "cuda"
        # Copies, so that one array given under two names is still two inputs.
        given = {key: torch.tensor(values, device=device).contiguous() for key, values in example.items()}
        counter = Noise(torch.Generator(device))
        results = self.rehearse(lambda: module(given, counter))
        pools = {kind: torch.zeros(size) for kind, size in counter.used.items() if size}

        self._host = [
            {key: _host_buffer(t, device) for key, t in part.items()} for part in (given, pools, results)
        ]
        self._inputs, self._pools, self.results = (
            {key: t.numpy() for key, t in p.items()} for p in self._host
        )
        self._read = self._inputs
        self._fill(example)
        self.inputs, self.pools, self.outputs = (
            {key: t.to(device) for key, t in p.items()} for p in self._host
        )
        self.run: Callable[[], object] = self.run_eagerly

    def use(self, run: Callable[[], object], reads: Sequence[Tensor] | None = None) -> None:
        """Run this way from now on. Inputs that are not among `reads` are no longer copied in."""
        self.run = run
        wanted = set(self.inputs.values() if reads is None else reads)
        self._read = {key: buffer for key, buffer in self._inputs.items() if self.inputs[key] in wanted}

    def rehearse(self, call: Callable[[], T]) -> T:
        """Call for real, then put back the state and the random numbers that the call used."""
        state = [*self.module.parameters(), *self.module.buffers()]
        saved = [tensor.detach().clone() for tensor in state]
        with torch.random.fork_rng([self.device] if self._on_gpu else []):
            results = call()
        for tensor, before in zip(state, saved, strict=True):
            tensor.detach().copy_(before)
        return results

    def run_eagerly(self) -> Tensors:
        for key, result in self.module(self.inputs, Noise(self.pools)).items():
            self.outputs[key].copy_(result)
        return self.outputs

    def _fill(self, inputs: Arrays) -> None:
        for key, buffer in self._read.items():
            values = inputs[key]
            if values.shape != buffer.shape:
                raise ValueError(
                    f"'{key}' of the {self.name} step has shape {values.shape}, not {buffer.shape}"
                )
            buffer[...] = values

    def __call__(self, inputs: Arrays) -> Arrays:
        """The results, in arrays that the next call overwrites."""
        self._fill(inputs)
        for kind, pool in self._pools.items():
            draw = self.rng.standard_normal if kind == "normal" else self.rng.random
            draw(None, np.float32, pool)
        if self._on_gpu:
            self._run_on_gpu()
        else:
            self.run()
        return self.results

    def _run_on_gpu(self) -> None:
        for host, device in zip(self._host[:2], (self.inputs, self.pools), strict=True):
            for key, tensor in host.items():
                device[key].copy_(tensor, non_blocking=True)
        copied = torch.cuda.Event()
        copied.record()
        self.run()
        for key, tensor in self.outputs.items():
            self._host[2][key].copy_(tensor)
        # The host buffers are refilled next. A step with no results waits for no more than that.
        copied.synchronize()

    def capture_cuda_graph(self) -> None:
        """From now on, replay the call's kernels as one launch."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            # Libraries allocate their workspaces on first use, which a capture forbids.
            for _ in range(3):
                self.rehearse(self.run_eagerly)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self.run_eagerly()
        self.run = graph.replay
