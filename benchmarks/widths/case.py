"""What a case is, and the clock."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass

WINDOW_SECONDS = 0.5


@dataclass(frozen=True)
class Case:
    title: str
    measure: Callable[[int], dict]
    """From a size to the seconds of `rlx`, those of `sb3` if it has a counterpart, and other facts."""
    sizes: tuple[int, ...]


def clock() -> float:
    """CPU seconds, with those of the processes that have been waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def once(work: Callable[[], object]) -> float:
    started = clock()
    work()
    return clock() - started


def steady(work: Callable[[], object]) -> float:
    """The mean seconds of a call, after a first that is not timed."""
    work()
    started, calls = time.process_time(), 0
    while (seconds := time.process_time() - started) < WINDOW_SECONDS:
        work()
        calls += 1
    return seconds / calls
