"""Ending a call that never returns, in an env that runs in this process.

A thread looks at the main thread's stack once a call has lasted a while, so a step pays next to nothing.
"""

import itertools
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from rlx.core import RunError, describe

log = logging.getLogger(__name__)

T = TypeVar("T")
_LONGEST_TICK, _GRACE_SECONDS = 1.0, 5.0
# Nothing else uses it, and by default it is ignored. Schedulers and test runners have SIGUSR1 and SIGALRM.
_SIGNAL = signal.SIGURG
_DEBUGGERS = "bdb", "pydevd"


class Hung(BaseException):
    """Not an `Exception`, which an env that retries for ever would swallow."""


def ticks(timeout: float) -> tuple[int, float]:
    """`timeout` as so many waits of so many seconds. Time spent suspended then counts as one wait."""
    seconds = min(timeout / 4, _LONGEST_TICK)
    return round(timeout / seconds), seconds


class Watchdog:
    """Watches each call that the code in the file `caller` makes within `run`, until it is closed."""

    _overdue: tuple["Watchdog", FrameType] | None = None

    def __init__(self, env_id: str, caller: str, timeout: float | None) -> None:
        self._id, self._caller = env_id, caller
        self._reason = f"it gave no answer in {timeout or 0:g} s (env.timeout)"
        self._closed = threading.Event()
        self._runs = 0
        """Odd while `run` is in progress."""
        self._thread = threading.Thread(
            target=self._watch, args=(threading.get_ident(), timeout), daemon=True
        )
        if timeout and threading.current_thread() is threading.main_thread():
            signal.signal(_SIGNAL, self._interrupt)
            self._thread.start()

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        self._runs += 1
        try:
            return function(*arguments)
        except (Hung, SystemExit) as error:  # They would end the run with no word of the env.
            raise RunError(describe(error)) from error
        finally:
            self._runs += 1

    def _call(self, innermost: FrameType | None) -> FrameType | None:
        """The frame of the call in progress. There is none to watch under a debugger."""
        frames = [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
        if any(frame.f_globals.get("__name__") in _DEBUGGERS for frame in frames):
            return None
        pairs = itertools.pairwise(frames)
        return next((called for called, caller in pairs if caller.f_code.co_filename == self._caller), None)

    @staticmethod
    def _interrupt(number: int, frame: FrameType | None) -> None:
        if Watchdog._overdue and frame:
            (watchdog, call), Watchdog._overdue = Watchdog._overdue, None
            if watchdog._call(frame) is call:
                raise Hung(watchdog._reason)

    def _watch(self, main: int, timeout: float) -> None:
        patience, tick = ticks(timeout)
        call, waited, runs = None, 0, 0
        while not self._closed.wait(tick):
            # Holding a frame keeps its locals alive, so those outside the env, as torch's, are left alone.
            lasts, runs = runs % 2 and runs == self._runs, self._runs
            innermost = sys._current_frames().get(main) if lasts else None
            before, call = call, self._call(innermost)
            waited = waited + 1 if call and call is before else 0
            if call and waited == patience:
                Watchdog._overdue = self, call
                signal.pthread_kill(main, _SIGNAL)
            elif innermost and (waited - patience) * tick > _GRACE_SECONDS:
                place = f"{innermost.f_code.co_filename}, line {innermost.f_lineno}"
                log.critical(
                    "The env %s failed: %s, and cannot be interrupted (%s)", self._id, self._reason, place
                )
                os._exit(1)

    def close(self) -> None:
        self._closed.set()
        # The frames that it holds may hold tensors, and freeing those while Python exits aborts the process.
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
