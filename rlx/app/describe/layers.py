"""Finding an agent's layers, their shapes and what feeds each, by watching real calls."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary


@dataclass
class Layer:
    name: str
    kind: str
    parameters: int
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    """Those of its outputs, without the batch axis. Empty if it was never called."""
    sources: set[str] = field(default_factory=set)
    """The layers and observation leaves that its inputs were worked out from."""


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


class Flow(TorchFunctionMode):
    """While it is active, each tensor remembers the nearest layers that it came from."""

    def __init__(self, agent: nn.Module, policy: nn.Module, observations: list[str]) -> None:
        super().__init__()
        self._agent, self._policy, self._observations = agent, policy, observations
        self._sources = WeakIdKeyDictionary()
        self._called: dict[str, Layer] = {}
        self._modules = {
            name: module
            for name, module in agent.named_modules()
            if name and (not any(True for _ in module.children()) or list(module.parameters(recurse=False)))
        }
        self.action_sources: set[str] = set()

    def _of(self, value: Any) -> set[str]:
        return {name for tensor in _tensors(value) for name in self._sources.get(tensor, ())}

    def _mark(self, value: Any, sources: set[str]) -> None:
        for tensor in _tensors(value):
            if not isinstance(tensor, nn.Parameter):
                self._sources[tensor] = sources

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if sources := self._of((args, kwargs)):
            self._mark(result, sources)
        return result

    def _layer(self, name: str) -> Layer:
        module = self._modules[name]
        count = sum(each.numel() for each in module.parameters(recurse=False))
        return Layer(name, type(module).__name__.lstrip("_"), count)

    def _after(self, name: str) -> Callable[..., Any]:
        def hook(module: nn.Module, inputs: Any, output: Any) -> Any:
            if name not in self._called:
                layer = self._called[name] = self._layer(name)
                layer.shapes = [tuple(tensor.shape[1:]) for tensor in _tensors(output)]
                layer.sources = self._of(inputs)
            # A view, since a layer may give back its input, which others read too.
            output = output.view_as(output) if isinstance(output, Tensor) else output
            self._mark(output, {name})
            return output

        return hook

    def _before_policy(self, module: nn.Module, inputs: Any) -> None:
        for name in self._observations:
            self._mark(inputs[0].get(name), {name})

    def _after_policy(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self.action_sources = self.action_sources or self._of(output[0])

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._policy.register_forward_pre_hook(self._before_policy))
            stack.enter_context(self._policy.register_forward_hook(self._after_policy))
            for name, module in self._modules.items():
                stack.enter_context(module.register_forward_hook(self._after(name)))
            with self:
                yield

    def layers(self) -> list[Layer]:
        """Those that were called, in that order, then any others that have parameters."""
        idle = (self._layer(name) for name in self._modules if name not in self._called)
        return [*self._called.values(), *(layer for layer in idle if layer.parameters)]
