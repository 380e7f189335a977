"""From a traced graph to a `Program`. Inductor writes the kernels, and a run of its wrapper is recorded.

This file is imported only when the cache has no entry, since Inductor's imports take seconds.
"""

import contextvars
import ctypes
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppCodeCache, PyCodeCache
from torch._inductor.codegen.cpp import LoopNest, ParallelDepth, WorkSharing
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.fx_passes.post_grad import noop_registry
from torch._inductor.lowering import fallback_handler, lowerings
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map_only

from rlx.engine.program import Call, Program, View
from rlx.nn.graphs import Listener, address

aten = torch.ops.aten
_ALIGNMENT = 64
# Inductor would test each set of vector instructions with a build of its own.
_SETTINGS = {"fx_graph_cache": False, "cpp.vec_isa_ok": True}
# A kernel cannot raise an error through ctypes, so torch itself runs what may fail on a value.
_INDEXING = (aten.embedding.default, aten.gather.default, aten.index.Tensor)
_DIVIDING = (aten.div.Tensor_mode, aten.fmod.Tensor, aten.remainder.Tensor)
_ALLOCATING = (aten.empty.memory_format, aten.empty_strided.default)


class _Builder(CppCodeCache):
    @classmethod
    def _get_uncompiled_header(cls, device: str) -> str:
        return "torch/csrc/inductor/cpp_prefix.h"


def _dividing(lowered: Any, fallback: Any, *operands: Any, **options: Any) -> Any:
    whole = all(hasattr(each, "get_dtype") and not each.get_dtype().is_floating_point for each in operands)
    return (fallback if whole else lowered)(*operands, **options)


def _left_to_torch() -> dict[Any, Any]:
    fallbacks = {operator: fallback_handler(operator, False) for operator in (*_INDEXING, *_DIVIDING)}
    return fallbacks | {op: partial(_dividing, lowerings[op], fallbacks[op]) for op in _DIVIDING}


def _unsplit_sums(nest: Any, usual: Any = LoopNest.max_parallel_depth) -> Any:
    """A sum that is split among threads rounds differently for each number of them."""
    depth = usual(nest)
    splits = depth.parallel_depth and nest.loops[depth.start_depth].is_reduction
    return ParallelDepth(parallel_depth=0, start_depth=0) if splits else depth


class _Scribe(Listener):
    """Takes the place of Inductor's loader of kernels, so that all are built as one library."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: list[str] = []
        self.library: Any = None

    def record(self, compiled: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Make a call, and give a tensor in each block of memory that it used."""
        self.calls: list[Call] = []
        # Each is kept, so that no two blocks get one address.
        self.blocks = list(arguments)
        self._numbers = {address(tensor): block for block, tensor in enumerate(arguments)}
        with torch.no_grad(), self:
            compiled(*arguments)
        return self.blocks

    def add_kernel(self, types: list[str], source: str) -> Any:
        name = f"kernel{len(self.sources)}"
        # Torch's count at the time of the call decides, unless threads would race to add to one place.
        threads = " num_threads(1)" if "atomic_add" in source else ""
        source = re.sub(r"(?<=#pragma omp parallel) num_threads\(\d+\)", threads, source)
        self.sources.append(re.sub(r"void\s+kernel\(", f"void {name}(", source))
        return partial(self._call_kernel, name, "#pragma omp parallel" in source)

    def _view(self, tensor: Tensor) -> View:
        block = self._numbers.setdefault(address(tensor), len(self.blocks))
        if block == len(self.blocks):
            self.blocks.append(tensor)
        return View(block, tensor.dtype, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())

    def _call_kernel(self, name: str, parallel: bool, *tensors: Tensor) -> None:
        self.calls.append(Call(name, tuple(map(self._view, tensors)), {}, parallel=parallel))
        self.library[name](*(ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments, options = tree_map_only(Tensor, self._view, (args, kwargs or {}))
        made = func(*args, **kwargs or {})
        results = [] if made is None else made if isinstance(made, list | tuple) else [made]
        if not all(result is None or isinstance(result, Tensor) for result in results):
            raise TypeError(f"{func} reads a tensor's value")
        fresh = [result is not None and address(result) not in self._numbers for result in results]
        if func not in _ALLOCATING and (any(fresh) or func._schema.is_mutable):
            stored = tuple(
                self._view(result) if new else None for result, new in zip(results, fresh, strict=True)
            )
            self.calls.append(Call(str(func), tuple(arguments), options, stored if any(fresh) else ()))
        return made


def _lifetimes(calls: Sequence[Call]) -> dict[int, tuple[int, int]]:
    """The first and the last call that uses each block, in order of the first."""
    spans: dict[int, tuple[int, int]] = {}
    for position, call in enumerate(calls):
        for leaf in tree_leaves((call.arguments, call.options, call.results)):
            if isinstance(leaf, View):
                spans[leaf.block] = spans.get(leaf.block, (position,))[0], position
    return spans


def _packed(sizes: dict[int, int], spans: dict[int, tuple[int, int]]) -> tuple[dict[int, int], int]:
    """Where each temporary begins, and the bytes that all take. Each gets the first gap that it fits."""
    starts, total = {}, 0
    live: list[tuple[int, int, int]] = []
    for block, size in sizes.items():
        first, last = spans[block]
        live, start = sorted(taken for taken in live if taken[2] >= first), 0
        for begin, end, _ in live:
            if start + size <= begin:
                break
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
        live.append((start, start + size, last))
        starts[block], total = start, max(total, start + size)
    return starts, total


def _bytes(tensor: Tensor) -> bytes:
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().tobytes()


def _lowered(graph: GraphModule, arguments: Sequence[Tensor], recorder: _Scribe) -> Any:
    """Inductor's wrapper, whose kernels are left to `recorder`."""
    with (
        torch.no_grad(),
        mock.patch.object(AsyncCompile, "cpp_pybinding", recorder.add_kernel),
        mock.patch.object(LoopNest, "max_parallel_depth", _unsplit_sums),
        # Or else the threads would meet after each small loop that only one of them runs.
        mock.patch.object(WorkSharing, "single", WorkSharing.close),
        mock.patch.dict(lowerings, _left_to_torch()),
        mock.patch.dict(noop_registry),
    ):
        # Inductor would drop the copy in `old.copy_(state); state.copy_(new)`, and then swap the two.
        for operator in (aten.copy, aten.copy.default):
            noop_registry.pop(operator, None)
        PyCodeCache.cache_clear()  # A wrapper that is loaded already would report to an earlier recorder.
        return torch._inductor.compile(graph, list(arguments))


def compile_graph(
    trace: Callable[[], GraphModule],
    arguments: Sequence[Tensor],
    options: dict[str, Any],
    meanwhile: Callable[[], None],
) -> Program:
    """This runs the graph once, on `arguments`, each of which must have a storage of its own.

    `meanwhile` is called while the C++ compiler works.
    """
    recorder = _Scribe()
    with torch._inductor.config.patch(options | _SETTINGS), ThreadPoolExecutor(1) as beside:
        pick_vec_isa()  # Its first call is not safe in two threads.
        build: Any = partial(beside.submit, contextvars.copy_context().run, _Builder.load)
        build("")  # Readies the precompiled header.
        compiled = _lowered(trace(), arguments, recorder)
        built = build("\n".join(recorder.sources))
        meanwhile()
        recorder.library = built.result()
        with torch.random.fork_rng([]):
            earlier = recorder.record(compiled, [tensor.clone() for tensor in arguments])
        blocks = recorder.record(compiled, arguments)
    library = Path(recorder.library._name).read_bytes()
    spans = _lifetimes(recorder.calls)
    fixed = {address(tensor) for tensor in earlier if tensor.numel()}  # What two calls share is a constant.
    inner = {block: blocks[block] for block in spans if block >= len(arguments)}
    constants = {block: _bytes(tensor) for block, tensor in inner.items() if address(tensor) in fixed}
    sizes = {block: t.untyped_storage().nbytes() for block, t in inner.items() if block not in constants}
    used = [block for block in spans if block < len(arguments)]
    return Program(library, recorder.calls, used, constants, *_packed(sizes, spans))
