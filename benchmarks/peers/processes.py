"""Starting the processes that are timed. This needs Linux."""

import contextlib
import ctypes
import json
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import psutil

_SET_CHILD_SUBREAPER = 36
_SAMPLING_SECONDS = 0.25


class Failed(Exception):
    """A measurement could not be made, or would not be fair."""


class Worker:
    """A running `worker.py`."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, env: dict[str, str]) -> None:
        self.name = name
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True)

    def answer(self) -> Any:
        if not (line := self.process.stdout.readline()):
            raise Failed(f"{self.name} ended with code {self.process.wait()}")
        return json.loads(line)

    def ask(self, request: object) -> Any:
        print(request, file=self.process.stdin, flush=True)
        return self.answer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if failure:
            self.process.kill()
        self.process.communicate()


def _memory() -> int:
    """Of all our descendants. A page that several of them share counts once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def whole_command(command: Sequence[str], folder: Path, env: dict[str, str]) -> dict[str, float]:
    """Run on a terminal until every process that it started has ended. Gives the seconds and peak bytes."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)  # Orphans become our children.
    screen, terminal = os.openpty()
    shown, samples, ended = bytearray(), [0], threading.Event()

    def read() -> None:
        with contextlib.suppress(OSError):  # As reading does once the terminal has closed.
            while text := os.read(screen, 65536):
                shown.extend(text)

    def sample() -> None:
        while not ended.wait(_SAMPLING_SECONDS):
            samples.append(_memory())

    threads = [threading.Thread(target=job, daemon=True) for job in (read, sample)]
    for thread in threads:
        thread.start()
    started = time.perf_counter()
    code = subprocess.call(command, cwd=folder, env=env | {"TERM": "xterm"}, stdout=terminal, stderr=terminal)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    seconds = time.perf_counter() - started
    ended.set()
    os.close(terminal)
    for thread in threads:
        thread.join()
    os.close(screen)
    if code:
        raise Failed(f"a command ended with code {code}:\n{shown.decode(errors='replace')[-2000:]}")
    return {"seconds": seconds, "bytes": max(samples)}
