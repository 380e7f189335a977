"""`profile=true`: where a run's time goes, and a torch profiler trace of a few rounds.

The timers are wrapped around methods from outside, so a run that is not profiled pays nothing.
"""

import contextlib
import functools
import inspect
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from rlx.app.display import log
from rlx.core.memory import Memory
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.loop import Trainer

PARTS = ("env", "acting", "memory", "update", "evaluation", "checkpoints", "other")
_TRACED_ROUNDS, _TRACED_STEPS = 10, 256
_TRACING = "tracing"


def _timed_methods(trainer: Trainer) -> Iterator[tuple[type, str, str]]:
    yield type(trainer.collector.env), "step", "env"
    yield type(trainer.collector), "collect", "acting"
    if isinstance(memory := trainer.learner.memory, Memory):  # Some agents keep their own.
        yield type(memory), "add", "memory"
        yield type(memory), "batches", "memory"
    yield type(trainer), "round", "update"
    yield type(trainer), "pretrain", "update"
    yield type(trainer), "_evaluate", "evaluation"
    yield Checkpoints, "save", "checkpoints"


class Profiler:
    """Each moment counts towards the innermost part that is running, but evaluation keeps its env's."""

    def __init__(self, trainer: Trainer, folder: Path) -> None:
        self.trainer, self.folder = trainer, folder
        self.seconds = dict.fromkeys((*PARTS, _TRACING), 0.0)
        self._stack, self._since = ["other"], time.perf_counter()
        self._trace: torch.profiler.profile | None = None
        self._traced_from, self._traced_rounds = 0, 0

    def _charge(self) -> None:
        now = time.perf_counter()
        self.seconds[self._stack[-1]] += now - self._since
        self._since = now

    @contextlib.contextmanager
    def _part(self, name: str) -> Iterator[None]:
        self._charge()
        self._stack.append("evaluation" if self._stack[-1] == "evaluation" else name)
        try:
            with torch.profiler.record_function(name) if self._trace else contextlib.nullcontext():
                yield
        finally:
            self._charge()
            self._stack.pop()

    def _timed(self, method: Callable[..., Any], name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if method.__name__ == "round":
                self._begin_round()
            elif name == "evaluation":  # It may be thousands of steps long.
                self._end_trace()
            with self._part(name):
                return method(*arguments, **options)

        def draw(*arguments: Any, **options: Any) -> Iterator[Any]:
            items = method(*arguments, **options)
            while True:
                with self._part(name):
                    item = next(items, None)
                if item is None:
                    return
                yield item

        return functools.wraps(method)(draw if inspect.isgeneratorfunction(method) else call)

    def _begin_round(self) -> None:
        """Trace from the first round that learns, for a bounded number of rounds."""
        trainer = self.trainer
        if self._trace:
            if self._traced_rounds >= _TRACED_ROUNDS or trainer.at.step - self._traced_from >= _TRACED_STEPS:
                self._end_trace()
        elif not self._traced_rounds and trainer.at.step >= getattr(trainer.agent.config, "warmup", 0):
            with self._part(_TRACING):
                trace = torch.profiler.profile()
                trace.start()
            self._trace, self._traced_from = trace, trainer.at.step
        self._traced_rounds += self._trace is not None

    def _end_trace(self) -> None:
        trace, self._trace = self._trace, None
        if trace:
            with self._part(_TRACING):
                trace.stop()
                trace.export_chrome_trace(str(self.folder / "trace.json.gz"))

    def _report(self) -> None:
        self._charge()
        seconds = {name: self.seconds[name] for name in PARTS}
        (self.folder / "time.json").write_text(json.dumps(seconds, indent=2))
        total = sum(seconds.values())
        lines = (f"  {name:<12}{spent:9,.2f} s {spent / total:5.0%}" for name, spent in seconds.items())
        log.info("Where the time went:\n%s\nProfile: %s", "\n".join(lines), self.folder)
        if not self._traced_rounds:
            log.warning("The run ended before it learned, so there is no trace.")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.folder.mkdir(exist_ok=True)
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The tracer would print its own start and stop.
        with contextlib.ExitStack() as stack:
            # On the classes, since an attribute of a memory would go into its checkpoints.
            for cls, method, name in _timed_methods(self.trainer):
                stack.enter_context(mock.patch.object(cls, method, self._timed(getattr(cls, method), name)))
            stack.callback(self._end_trace)
            yield
        self._report()
