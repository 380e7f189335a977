"""Copies of a Gymnasium env, shared out among subprocesses that step at the same time."""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
import psutil
from rlx.plugins.envs.copies import Copies
from rlx.plugins.envs.goals import GOALS
from rlx.plugins.envs.making import Facts, GymnasiumConfig
from rlx.plugins.envs.watchdog import ticks

from rlx.core import Arrays, EnvStep, GlobalRandom, InputError, RunError, describe, usable_ram

_CLOSING_SECONDS = 3
# So many are started and weighed before any others.
_FIRST_WORKERS = 8


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection, config: GymnasiumConfig, count: int) -> None:
    os.setpgid(0, 0)  # So that any simulator which the env starts can be ended with it.
    # A scheduler signals every process, and the parent still needs us for its last checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with contextlib.closing(Copies(config, count)) as copies:
            while request := pipe.recv():
                method, values = request
                if method == "reset":
                    GlobalRandom.seed(values[0][0])
                pipe.send(getattr(copies, method)(*values))
    except (Exception, SystemExit) as error:
        try:
            pipe.send(error if isinstance(error, InputError) else RunError(describe(error)))
        except OSError:  # The parent is gone.
            os.killpg(0, signal.SIGKILL)


def _join(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Workers:
    """The methods of `Copies`, over several processes."""

    def __init__(self, config: GymnasiumConfig, count: int) -> None:
        shares = np.array_split(np.arange(count), min(config.workers, count))
        self._slices = [slice(int(share[0]), int(share[-1]) + 1) for share in shares]
        self._timeout: float | None = None  # Starting up may take longer than a step.
        self._pipes: list[Connection] = []
        self._processes: list[BaseProcess] = []
        try:
            self._start(config, shares[:_FIRST_WORKERS])
            if others := shares[_FIRST_WORKERS:]:
                self._check_room(config, len(others))
                self._start(config, others)
        except BaseException:
            self.close()
            raise
        self._timeout = config.timeout

    def _start(self, config: GymnasiumConfig, shares: Sequence[np.ndarray]) -> None:
        context = multiprocessing.get_context("spawn")
        for share in shares:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, config, len(share)))
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        self._facts = self._ask("facts", [()] * len(self._pipes))[0]

    def _check_room(self, config: GymnasiumConfig, more: int) -> None:
        # Without the libraries, which they share.
        each = psutil.Process(self._processes[-1].pid).memory_full_info().uss
        room = min(psutil.virtual_memory().available, usable_ram() - each * len(self._processes))
        if more * each > room:
            raise InputError(
                f"env.workers={config.workers} does not fit in this machine's memory, as each subprocess "
                f"takes {each / 1e6:,.0f} MB. Lower it: one subprocess can step many copies."
            )

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]], steps: int = 1) -> list[Any]:
        """Ask as many workers as there are `arguments`, for the work of so many `steps`."""
        for pipe, values in zip(self._pipes, arguments, strict=False):
            with contextlib.suppress(OSError):  # A dead worker is reported below, with its last words.
                pipe.send((method, values))
        return [self._answer(index, steps) for index in range(len(arguments))]

    def _answer(self, index: int, steps: int) -> Any:
        pipe, process = self._pipes[index], self._processes[index]
        patience, tick = ticks(self._timeout) if self._timeout else (math.inf, 1.0)
        waited = 0
        try:
            while not pipe.poll(tick):
                # A process that the env has forked holds the pipe open.
                if not process.is_alive() and not pipe.poll():
                    raise EOFError
                if (waited := waited + 1) >= patience * steps:
                    raise RunError(f"its subprocess gave no answer in {self._timeout:g} s (env.timeout)")
            answer = pipe.recv()
        except (EOFError, OSError) as error:
            process.join(_CLOSING_SECONDS)
            raise RunError(f"its subprocess died with exit code {process.exitcode}") from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def facts(self) -> Facts:
        return self._facts

    def judge(self, obs: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
        return self._ask("judge", [({name: obs[name] for name in GOALS},)])[0]

    def picture(self) -> tuple[Any, float | None]:
        return self._ask("picture", [()])[0]

    def reset(self, seeds: Sequence[int]) -> Arrays:
        return _join(self._ask("reset", [(seeds[share],) for share in self._slices]))

    def step(self, actions: Arrays, active: np.ndarray | None) -> EnvStep:
        requests = [
            (
                {name: values[share] for name, values in actions.items()},
                None if active is None else active[share],
            )
            for share in self._slices
        ]
        obs, next_obs, *flat, endings = zip(*self._ask("step", requests), strict=True)
        reward, terminated, truncated = map(np.concatenate, flat)
        ended = {
            share.start + index: numbers
            for share, ending in zip(self._slices, endings, strict=True)
            for index, numbers in ending.items()
        }
        return EnvStep(_join(obs), _join(next_obs), reward, terminated, truncated, ended)

    def episodes(self) -> list[dict[str, Any]]:
        return [episode for part in self._ask("episodes", [()] * len(self._slices)) for episode in part]

    def restore(self, episodes: Sequence[dict[str, Any]]) -> tuple[Arrays, np.ndarray]:
        replayed = 1 + max(len(taken) for episode in episodes for taken in episode["actions"].values())
        shares = [(episodes[share],) for share in self._slices]
        obs, exact = zip(*self._ask("restore", shares, replayed), strict=True)
        return _join(obs), np.concatenate(exact)

    def close(self) -> None:
        for pipe in self._pipes:
            with contextlib.suppress(OSError):
                pipe.send(None)
            pipe.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        while self._processes:
            process = self._processes.pop()
            assert process.pid is not None
            process.join(max(deadline - time.monotonic(), 0))
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
