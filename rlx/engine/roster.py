"""Keeping a run's actors alive: starting them, hearing their answers, and replacing those that fail."""

import contextlib
import logging
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from rlx.core.errors import RunError, describe
from rlx.core.source import Source
from rlx.engine.actor import Failure, Orders, serve

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_CLOSING_SECONDS = 3.0
# The failure of an actor that had worked this long does not count towards `source.restarts`.
_HEALTHY_SECONDS = 600.0


@dataclass
class _Life:
    calls: deque[futures.Future] = field(default_factory=deque)
    born: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    worked: float = 0.0
    """The seconds up to its last good answer, which leave out the time that it has hung."""
    failures: int = 0
    """Of the lives that came just before it."""


class Roster:
    def __init__(self, source: Source) -> None:
        self.source, self.config = source, source.config
        self._lives: dict[int, _Life] = {}
        self._answering: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._checked = 0.0

    @property
    def started(self) -> bool:
        return bool(self._lives)

    def start(self, orders: list[Orders]) -> None:
        self.source.start([each.number for each in orders])
        for each in orders:
            before = self._lives.get(each.number)
            self._lives[each.number] = _Life(failures=before.failures if before else 0)
            self.ask(each.number, "begin", each)

    def ask(self, number: int, method: str, *arguments: Any) -> None:
        life = self._lives[number]
        if not life.calls:
            life.heard = time.monotonic()
        try:
            call = self.source.submit(number, serve, method, *arguments)
        except futures.BrokenExecutor as error:
            (call := futures.Future()).set_exception(error)
        life.calls.append(call)
        call.add_done_callback(lambda _: self._answering.put(number))

    def unanswered(self, number: int) -> int:
        return len(self._lives[number].calls)

    def answers(self, wait: bool) -> Iterator[tuple[int, Any]]:
        """What has come, each with its actor's number. A `Failure` is the last that a life gives."""
        while True:
            try:
                number = self._answering.get(wait, _POLL_SECONDS)
            except queue.Empty:
                break
            wait, life = False, self._lives[number]
            while life.calls and life.calls[0].done():
                life.heard, call = time.monotonic(), life.calls.popleft()
                answer = _death(error) if (error := call.exception()) else call.result()
                if isinstance(answer, Failure):
                    life.calls.clear()
                else:
                    life.worked = life.heard - life.born
                yield number, answer
        if (timeout := self.config.timeout) and (now := time.monotonic()) > self._checked + _POLL_SECONDS:
            self._checked = now
            for number, life in list(self._lives.items()):
                if life.calls and now - life.heard > timeout and not life.calls[0].done():
                    life.calls.clear()
                    yield number, Failure(f"It did not answer within source.timeout={timeout:g} s", "", False)

    def replace(self, failures: dict[int, Failure], orders: Callable[[int], Orders]) -> None:
        """Start the actors again, all at once, or stop the run with the error of one."""
        for number, failure in failures.items():
            life = self._lives[number]
            life.failures = 1 + life.failures * (life.worked < _HEALTHY_SECONDS)
            log.debug("Actor %d:\n%s", number, failure.details)
            if failure.lasting or life.failures > self.config.restarts:
                times = f" {life.failures} times in a row" * (life.failures > 1)
                raise RunError(f"Actor {number} failed{times}: {failure.message}")
            log.warning("Actor %d failed, and is being replaced: %s", number, failure.message)
        self.start([orders(number) for number in sorted(failures)])

    def close(self) -> None:
        """Give the envs a moment to release what they hold, then end the processes."""
        lives, self._lives = self._lives, {}
        with contextlib.closing(self.source), contextlib.suppress(futures.BrokenExecutor):
            futures.wait([self.source.submit(number, serve, "close") for number in lives], _CLOSING_SECONDS)


def _death(error: BaseException) -> Failure:
    reason = str(error).strip().partition("\n")[0] or describe(error)
    return Failure(f"Its process was lost. {reason}", str(error), False)
