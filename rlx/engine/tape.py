"""An eager call, repeated without its Python: the same operators in the same order, on fixed memory.

So the results are the eager ones to the last bit, and no compiler is needed. Most of a small policy's time
goes on modules, views and allocation, and all of that happens once.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlx.engine.program import storing
from rlx.nn.graphs import Listener, address

T = TypeVar("T")
aten = torch.ops.aten
# These can write where they are told. Any other operator's result is copied there.
_WITH_OUT = {
    getattr(aten, name): getattr(torch, name)
    for name in (
        *("addmm", "mm", "bmm", "add", "sub", "mul", "div", "rsqrt", "tanh", "sigmoid"),
        *("clamp", "minimum", "maximum", "argmax", "cat", "eq"),
    )
} | {aten.relu: partial(torch.clamp_min, min=0)}
_UNREPEATABLE = {Tag.data_dependent_output, Tag.nondeterministic_seeded, Tag.inplace_view}
_READING = {"numpy", "tolist", "data_ptr", "__array__", "__dlpack__"}


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _repeatable(func: Any, given: list[Tensor]) -> bool:
    if func is aten.index.Tensor:  # Only a mask makes its shape depend on values.
        return all(index.dtype == torch.int64 for index in given[1:])
    return _UNREPEATABLE.isdisjoint(func.tags) and Tag.dynamic_output_shape not in func.tags


class Tape(Listener):
    def __init__(self, live: Iterable[Tensor]) -> None:
        """`live` is all that the call may read: its inputs, parameters and buffers."""
        super().__init__()
        self.whole = True
        """False if the call's Python depends on values, or brings in its own. It must then be made anew."""
        self._calls: list[Callable[[], object]] = []
        # Each is kept, so that no two get one address.
        self._known = {address(tensor): tensor for tensor in live}

    def record(self, call: Callable[[], T]) -> T:
        """The call's results, which `play` overwrites."""
        with torch.no_grad(), _Reads(self), self:
            results = call()
        self.whole &= all(address(tensor) in self._known for tensor in _tensors(results))
        return results

    def play(self) -> None:
        for call in self._calls:
            call()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **kwargs or {})
        given, results = _tensors((args, kwargs)), _tensors(made)
        self.whole = (
            self.whole
            and _repeatable(func, given)
            and all(not each.is_sparse and address(each) in self._known for each in given)
            and len(results) == len(tree_leaves(made))
        )
        if not self.whole:
            return made
        args, kwargs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        fresh = {address(each): each for each in results if address(each) not in self._known}
        self._known |= fresh
        if func._schema.is_mutable and not fresh:
            self._calls.append(partial(func, *args, **kwargs))
        elif fresh and func is aten._to_copy.default:
            self._calls.append(partial(made.copy_, args[0]))
        elif fresh and func.overloadpacket in _WITH_OUT:
            self._calls.append(partial(_WITH_OUT[func.overloadpacket], *args, **kwargs, out=made))
        elif fresh:
            self._calls.append(partial(storing, partial(func, *args, **kwargs), results))
        return made


class _Reads(TorchFunctionMode):
    """Notices the ways of reading a tensor that are not operators."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.tape.whole &= func.__name__ not in _READING
        return func(*args, **kwargs or {})
