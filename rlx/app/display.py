"""What the terminal shows while a command works."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn
from rich.table import Table

from rlx.io.redaction import redact

log = logging.getLogger("rlx")
_PLAIN_SECONDS, _BAR_SECONDS = 5.0, 0.2


def console(stderr: bool = False) -> Console:
    # Users' text stays text, and a path is never broken across lines.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Printer(logging.Handler):
    def __init__(self, screen: Console, level: str) -> None:
        super().__init__(level.upper())
        self.screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "file_only", False):
            style = "yellow" if record.levelno >= logging.WARNING else None
            self.screen.print(redact(self.format(record)), style=style)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _LogFile(logging.FileHandler):
    """On a full disk it loses its lines quietly: the run's next write will say so, once."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


class _LastWords(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__(logging.CRITICAL)
        self.hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self.hear(record.getMessage())


@contextlib.contextmanager
def _handling(handler: logging.Handler) -> Iterator[None]:
    log.setLevel(logging.DEBUG)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()


def log_to_file(path: Path) -> contextlib.AbstractContextManager[None]:
    handler = _LogFile(path, encoding="utf-8")
    handler.setFormatter(_Redacting("%(asctime)s %(message)s"))
    return _handling(handler)


def on_last_words(hear: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
    """`hear` gets what is logged as critical, which says that the process will end with no exception."""
    return _handling(_LastWords(hear))


class Display:
    """A spinner or a bar on a terminal, and plain lines elsewhere."""

    def __init__(self, screen: Console, level: str) -> None:
        self.screen = screen
        self.live = screen.is_terminal and level in ("debug", "info")
        self._bar: Progress | None = None
        self._table: Live | None = None
        self._training = False
        self._shown_at = 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, level: str = "info", stderr: bool = False) -> Iterator["Display"]:
        display = cls(console(stderr), level)
        with _handling(_Printer(display.screen, level)):
            try:
                yield display
            finally:
                display.clear()

    def clear(self) -> None:
        for shown in (self._bar, self._table):
            if shown:
                shown.stop()
        self._bar, self._table, self._training = None, None, False

    def show(self, table: Table) -> None:
        """Keep a table below the lines that are printed."""
        if self._table is None:
            self.clear()
            self._table = Live(console=self.screen, transient=True, auto_refresh=False)
            self._table.start()
        self._table.update(table, refresh=True)

    def _start(self, training: bool, text: str) -> Progress:
        self.clear()
        first = (BarColumn(20), TaskProgressColumn()) if training else (SpinnerColumn(),)
        columns = *first, TextColumn("{task.description}", markup=False)
        # The bar is redrawn from the loop: a thread that did it would hold up training.
        self._bar = Progress(*columns, console=self.screen, transient=True, auto_refresh=not training)
        self._bar.add_task(text, total=1)
        self._bar.start()
        self._training = training
        return self._bar

    def phase(self, text: str) -> None:
        """Say what is being waited for."""
        log.info("%s...", text, extra={"file_only": self.live})
        if self.live:
            self._start(False, text)

    def due(self) -> bool:
        return time.monotonic() - self._shown_at > (_BAR_SECONDS if self.live else _PLAIN_SECONDS)

    def progress(self, share: float, step: int, mean_return: float | None, speed: float, left: float) -> None:
        self._shown_at = time.monotonic()
        score = "-" if mean_return is None else f"{mean_return:,.1f}"
        text = f"step {step:,}  return {score}  {speed:,.0f} steps/s  {timedelta(seconds=round(left))} left"
        if self.live:
            bar = self._bar if self._bar and self._training else self._start(True, text)
            bar.update(bar.task_ids[0], completed=share, description=text, refresh=True)
        else:
            log.info("%3.0f%%  %s", 100 * share, text)
