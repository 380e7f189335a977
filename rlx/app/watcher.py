"""Connecting the loop to the terminal, the run folder and signals."""

import contextlib
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from typing import Any

from rlx.app.display import Display
from rlx.engine.loop import Trainer
from rlx.io.run_folder import RunFolder

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Wrappers such as `timeout` pass one signal on twice.
_IMPATIENCE_SECONDS = 0.5
_ASKING_SECONDS = 0.05


class RunWatcher:
    def __init__(self, folder: RunFolder, display: Display, progress: float) -> None:
        self.folder = folder
        self.display = display
        self._began = time.monotonic(), progress
        self._signalled_at: float | None = None
        self._asked_at = 0.0
        self.pruned = False

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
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
        return self._signalled_at is not None or self.pruned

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

    def on_metrics(self, row: dict[str, float]) -> None:
        self.folder.append_metrics(row)

    def on_checkpoint(self, trainer: Trainer) -> None:
        self.folder.flush_metrics()
        self.folder.update_summary(steps=trainer.collector.steps, train_seconds=trainer.at.seconds)
