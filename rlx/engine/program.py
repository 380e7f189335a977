"""Compiled code as a fixed list of calls on fixed memory, much as a CUDA graph is.

Inductor's own wrappers allocate every temporary and build every view at every call. Here that is done once.
"""

import ctypes
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

# These skip the boxing of arguments, which takes as long as a small product does.
PRODUCTS: dict[str, Callable[..., Tensor]] = {"aten.mm.out": torch.mm, "aten.bmm.out": torch.bmm}


@dataclass(frozen=True)
class View:
    """A tensor, by its place in one of a program's blocks of memory."""

    block: int
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    name: str
    """A kernel in the library, or an operator such as `aten.mm.out`."""
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    results: tuple[View | None, ...] = ()
    """Where the results go, if the operator allocates them."""
    parallel: bool = False
    """Whether a kernel shares its loops among torch's threads. Its results are the same on any number."""

    @property
    def is_kernel(self) -> bool:
        return "." not in self.name


@dataclass(frozen=True)
class Program:
    """Blocks are numbered with the function's arguments first."""

    library: bytes
    calls: list[Call]
    used: list[int]
    """The arguments that it reads or writes."""
    constants: dict[int, bytes]
    scratch: dict[int, int]
    """Where each temporary block begins, within `scratch_bytes`."""
    scratch_bytes: int


def storing(operator: Callable[[], Any], targets: Sequence[Tensor | None]) -> None:
    """Call an operator that allocates its results, and copy them to where later calls will read them."""
    results = operator()
    for target, result in zip(targets, [results] if isinstance(results, Tensor) else results, strict=True):
        if target is not None:
            target.copy_(result)


def _run(calls: Sequence[Callable[[], object]]) -> None:
    for call in calls:
        call()


def in_turn(calls: Sequence[Callable[[], object]]) -> Callable[[], object]:
    return functools.partial(_run, calls)


class _Pointer(ctypes.c_void_p):
    """It keeps its tensor alive."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.data_ptr())
        self.tensor = tensor


class Loaded:
    def __init__(self, program: Program) -> None:
        self.program = program
        with tempfile.NamedTemporaryFile(suffix=".so", dir=os.environ.get("TORCHINDUCTOR_CACHE_DIR")) as file:
            file.write(program.library)
            file.flush()
            self._library = ctypes.CDLL(file.name)
        scratch = torch.zeros(program.scratch_bytes, dtype=torch.uint8)
        self._blocks = {block: scratch[start:] for block, start in program.scratch.items()}
        for block, content in program.constants.items():
            self._blocks[block] = torch.frombuffer(bytearray(content), dtype=torch.uint8).clone()
        self._views: dict[tuple[View, int], Tensor] = {}

    def bind(self, arguments: Sequence[Tensor]) -> list[Callable[[], object]]:
        """The program's calls on these tensors, which must be laid out as those that it was made for."""
        blocks = dict(enumerate(arguments)) | self._blocks

        def tensor(view: View) -> Tensor:
            block = blocks[view.block]
            if (key := (view, block.data_ptr())) not in self._views:
                offset = block.storage_offset() * block.element_size() // view.dtype.itemsize + view.offset
                self._views[key] = torch.empty(0, dtype=view.dtype).set_(
                    block.untyped_storage(), offset, view.shape, view.stride
                )
            return self._views[key]

        return [
            self._bound(call, functools.partial(tree_map_only, View, tensor)) for call in self.program.calls
        ]

    def _bound(self, call: Call, filled: Callable[[Any], Any]) -> Callable[[], object]:
        arguments = filled(call.arguments)
        if call.is_kernel:
            kernel = self._library[call.name]
            kernel.restype = None
            return functools.partial(kernel, *map(_Pointer, arguments))
        operator: Any = PRODUCTS.get(call.name) or functools.reduce(getattr, call.name.split("."), torch.ops)
        bound = functools.partial(operator, *arguments, **filled(call.options))
        return functools.partial(storing, bound, filled(call.results)) if call.results else bound
