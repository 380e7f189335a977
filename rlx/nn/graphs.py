"""What tracing a module needs, whether for native code or for ONNX."""

import contextlib
import gc
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary


def named_state(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers, for `functional_call` with `tie_weights=False`."""
    # One name for each submodule: functional_call fails to restore one that it reaches by two.
    return {
        name: tensor
        for prefix, part in module.named_modules()
        for members in (part.named_parameters, part.named_buffers)
        for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
    }


def address(tensor: Tensor) -> int:
    """Of its storage, which its views share."""
    return tensor.untyped_storage().data_ptr()


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Tracing and its imports make millions of objects, and looking among them for cycles takes seconds."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Listener(TorchDispatchMode):
    """The base of what sees each operator of an eager call."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing compiles this class, and guarding against that imports for two seconds.


class _Recorder(Listener):
    """Writes down each operator with its arguments. A tensor is its number, or its bytes if it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[object] = []
        self._numbers = WeakTensorKeyDictionary()
        self._count = itertools.count()

    def number(self, made: Any) -> None:
        for tensor in made if isinstance(made, list | tuple) else [made]:
            if isinstance(tensor, Tensor):
                self._numbers[tensor] = next(self._count)

    def spell(self, value: Any) -> object:
        if isinstance(value, list | tuple):
            return [self.spell(item) for item in value]
        if not isinstance(value, Tensor):
            return value
        if value in self._numbers:
            return f"%{self._numbers[value]}"
        content = value.detach().flatten().contiguous().view(torch.uint8).numpy()
        return value.shape, value.dtype, hashlib.sha256(content.data).hexdigest()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.lines.append((str(func), self.spell(args), self.spell(list(kwargs.items()))))
        self.number(made := func(*args, **kwargs))
        return made


def digest(function: Callable[..., Any], arguments: Sequence[Tensor]) -> str:
    """A hash of all that a call computes, constants and shapes included. It really makes the call.

    That takes milliseconds where tracing takes seconds, so a cached graph is found without tracing.
    """
    recorder = _Recorder()
    recorder.number(list(arguments))
    with recorder:
        results = function(*arguments)
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in arguments]
    return hashlib.sha256(repr((layouts, recorder.lines, recorder.spell(results))).encode()).hexdigest()
