"""A module's forward as a call on fixed buffers, which runs eagerly, natively or in a CUDA graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.spaces import Arrays
from rlx.nn.inputs import Tensors
from rlx.ops.noise import Noise

T = TypeVar("T")


class Turn(NamedTuple):
    """The buffers that differ between the runs of one call."""

    pools: Tensors
    outputs: Tensors


def _host_buffer(like: Tensor, rows: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.zeros((*rows, *like.shape), dtype=like.dtype, pin_memory=device.type == "cuda")


class Step:
    """Calls `module(inputs, noise)`, which gives a dict of tensors and may change its own state in place.

    Native code checks nothing about its inputs, so the step owns them: each call copies into buffers of
    the example's shapes and dtypes. With `times`, one call runs the module that often, on fresh noise each
    time, and the results gain a first axis.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        example: Arrays,
        rng: np.random.Generator,
        device: torch.device,
        times: int | None = None,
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
            {key: _host_buffer(t, rows, device) for key, t in part.items()}
            for part, rows in ((given, ()), (pools, (times or 1,)), (results, (times or 1,)))
        ]
        self._inputs = self._read = {key: t.numpy() for key, t in self._host[0].items()}
        draws: dict[str, Any] = {"normal": rng.standard_normal, "uniform": rng.random}
        self._draws = [(draws[kind], pool.numpy()) for kind, pool in self._host[1].items()]
        self.results = {key: (t if times else t[0]).numpy() for key, t in self._host[2].items()}
        self._fill(example)
        self.inputs, self._pools, self._outputs = (
            {key: t.to(device) for key, t in part.items()} for part in self._host
        )
        self.turns = [
            Turn(*({key: t[turn] for key, t in part.items()} for part in (self._pools, self._outputs)))
            for turn in range(times or 1)
        ]
        self.use_eager()

    def use(self, calls: Sequence[Callable[[], object]], reads: Sequence[Tensor] | None = None) -> None:
        """Run this way from now on: a call for each turn. Compiled code says which tensors it `reads`."""
        self._calls, self.compiled = calls, reads is not None
        self.run = calls[0] if len(calls) == 1 else partial(self._run_turns, len(calls))
        wanted = set(self.inputs.values() if reads is None else reads)
        self._read = {key: buffer for key, buffer in self._inputs.items() if self.inputs[key] in wanted}

    def use_eager(self) -> None:
        self.use([partial(self._run_eagerly, turn) for turn in self.turns])

    def _run_turns(self, count: int) -> None:
        for call in self._calls[:count]:
            call()

    def rehearse(self, call: Callable[[], T]) -> T:
        """Call for real, then put back the state and the random numbers that the call used."""
        state = [*self.module.parameters(), *self.module.buffers()]
        storages = {each.data_ptr(): each for each in (tensor.untyped_storage() for tensor in state)}.values()
        saved = [storage.clone() for storage in storages]
        with torch.random.fork_rng([self.device] if self._on_gpu else []):
            results = call()
        for storage, before in zip(storages, saved, strict=True):
            storage.copy_(before)
        return results

    def _run_eagerly(self, turn: Turn) -> None:
        for key, result in self.module(self.inputs, Noise(turn.pools)).items():
            turn.outputs[key].copy_(result)

    def _fill(self, inputs: Arrays) -> None:
        for key, buffer in self._read.items():
            values = inputs[key]
            if values.shape != buffer.shape:
                raise ValueError(
                    f"'{key}' of the {self.name} step has shape {values.shape}, not {buffer.shape}"
                )
            buffer[...] = values

    def __call__(self, inputs: Arrays, turns: int | None = None) -> Arrays:
        """The results, in arrays that the next call overwrites. `turns` runs fewer than `times`."""
        self._fill(inputs)
        for draw, pool in self._draws:
            draw(None, np.float32, pool if turns is None else pool[:turns])
        run = self.run if turns is None else partial(self._run_turns, turns)
        if self._on_gpu:
            self._run_on_gpu(run)
        else:
            run()
        return self.results

    def _run_on_gpu(self, run: Callable[[], object]) -> None:
        for host, device in zip(self._host[:2], (self.inputs, self._pools), strict=True):
            for key, tensor in host.items():
                device[key].copy_(tensor, non_blocking=True)
        copied = torch.cuda.Event()
        copied.record()
        run()
        for key, tensor in self._outputs.items():
            self._host[2][key].copy_(tensor)
        # The host buffers are refilled next. A step with no results waits for no more than that.
        copied.synchronize()

    def capture_cuda_graph(self) -> None:
        """From now on, replay the kernels of all turns as one launch."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            # Libraries allocate their workspaces on first use, which a capture forbids.
            for _ in range(3):
                self.rehearse(self._calls[0])
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self.run()
        self.run, self.compiled = graph.replay, True
