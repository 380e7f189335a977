"""A source: it keeps a process for each actor, and carries calls to it."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

from rlx.core import ActorsConfig, Source, register, settings


@settings
class TemplateNameConfig(ActorsConfig):
    niceness: int


def prepare(niceness: int) -> None:
    def end_with_the_learner() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    gc.freeze()  # Freeing the learner's garbage could wait for threads that a fork does not have.
    os.nice(niceness)
    threading.Thread(target=end_with_the_learner, daemon=True).start()


@register("template_name")
class TemplateName(Source):
    """Actors in forked processes on this machine."""

    Config = TemplateNameConfig

    def __init__(self, config: TemplateNameConfig, files: Sequence[os.PathLike]) -> None:
        super().__init__(config, files)
        self.pools: dict[int, ProcessPoolExecutor] = {}
        self.pids: dict[int, int] = {}

    def start(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.end(number)
            pool = ProcessPoolExecutor(
                1, multiprocessing.get_context("fork"), prepare, (self.config.niceness,)
            )
            self.pools[number], self.pids[number] = pool, pool.submit(os.getpid).result()

    def submit(self, number: int, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.pools[number].submit(function, *arguments)

    def end(self, number: int) -> None:
        for process in multiprocessing.active_children():
            if process.pid == self.pids.get(number):
                process.kill()  # It may be stuck in the env.
        if number in self.pools:
            self.pools.pop(number).shutdown()

    def close(self) -> None:
        for number in list(self.pools):
            self.end(number)
