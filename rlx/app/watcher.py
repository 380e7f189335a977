"""Connecting the loop to the terminal, the run folder, signals, callbacks and the profiler."""

import contextlib
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rlx.app.callbacks import Callbacks
from rlx.app.display import Display, log
from rlx.app.plan import RunConfig
from rlx.core.errors import RunError
from rlx.engine.loop import Trainer
from rlx.io.run_folder import RunFolder
from rlx.io.selection import as_list, selected

if TYPE_CHECKING:
    from rlx.io.tensorboard_events import Events

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Wrappers such as `timeout` pass one signal on twice.
_IMPATIENCE_SECONDS = 0.5
_ASKING_SECONDS = 0.05


class RunWatcher:
    def __init__(self, folder: RunFolder, display: Display, callbacks: Callbacks) -> None:
        self.folder = folder
        self.display = display
        self.callbacks = callbacks
        self._began = time.monotonic(), callbacks.trainer.progress
        self._signalled_at: float | None = None
        self._asked_at = 0.0
        self.pruned = False
        self._events: Events | None = None
        self._saved_step = callbacks.trainer.collector.steps or None
        self._names: set[str] = set()

    @contextlib.contextmanager
    def watching(self, config: RunConfig) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._catching_signals())
            if config.tracking.tensorboard:
                from rlx.io.tensorboard_events import Events

                self._events = Events(self.folder, config.tracking.metrics)
                stack.callback(self._events.close)
            if config.profile:
                from rlx.app.profiling import Profiler

                stack.enter_context(Profiler(self.callbacks.trainer, self.folder.profile).running())
            self.callbacks.call(self.folder.path, "on_start")
            yield
        for pattern in as_list(config.tracking.metrics):
            if self._names and not selected(self._names, pattern):
                log.warning("tracking.metrics has '%s', which matched no metric.", pattern)

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Make Ctrl-C and SIGTERM ask for a last checkpoint. A second Ctrl-C does not wait for it."""

        def handle(number: int, frame: Any) -> None:
            self._signalled_at = self._signalled_at or time.monotonic()
            if number == signal.SIGINT and time.monotonic() - self._signalled_at > _IMPATIENCE_SECONDS:
                raise KeyboardInterrupt

        in_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, handle) for number in _SIGNALS if in_main_thread}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stopping(self) -> bool:
        return self._signalled_at is not None or self.pruned or self.callbacks.stopped is not None

    def on_round(self, trainer: Trainer) -> None:
        if time.monotonic() - self._asked_at > _ASKING_SECONDS and trainer.progress < 1:
            self._asked_at, self.pruned = time.monotonic(), self.pruned or self.folder.take_prune_request()
        if self.display.due() or trainer.progress >= 1:
            at, share, recent = trainer.at, min(trainer.progress, 1.0), trainer.collector.episodes.recent
            began_at, began_share = self._began
            left = (
                (time.monotonic() - began_at) * (1 - share) / (share - began_share)
                if share > began_share
                else 0
            )
            mean_return = statistics.fmean(recent) if recent else None
            self.display.progress(share, at.step, mean_return, at.step / at.seconds, left)

    def _extended(self, row: dict[str, float], hook: str, given: dict[str, float]) -> dict[str, float]:
        added = self.callbacks.call(self.folder.path, hook, given)
        for name in added:
            if name in row and added[name] != row[name]:
                raise RunError(f"A callback's {hook} gave the metric '{name}', which is taken. Rename it.")
        return row | added

    def on_metrics(self, row: dict[str, float]) -> None:
        if scores := {key.removeprefix("eval/"): row[key] for key in row if key.startswith("eval/")}:
            row = self._extended(row, "on_evaluation", scores)
        row = self._extended(row, "on_metrics", row)
        self._names.update(row)
        self.folder.append_metrics(row)
        if self._events:
            self._events.add(row)

    def on_checkpoint(self, trainer: Trainer) -> None:
        if self._saved_step != trainer.collector.steps:  # Stopping saves the same step again.
            self._saved_step = trainer.collector.steps
            self.callbacks.call(self.folder.path, "on_checkpoint")
        self.folder.flush_metrics()
        self.folder.update_summary(steps=trainer.collector.steps, train_seconds=trainer.at.seconds)
