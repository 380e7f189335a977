"""A learner on several devices: the run's process leads, and a follower on each other device keeps step."""

import contextlib
import datetime
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch import distributed as group

from rlx.core import registry
from rlx.core.errors import InputError, RunError, describe
from rlx.core.memory import Memory
from rlx.core.spaces import Arrays
from rlx.engine import hardware
from rlx.engine.learner import Learner
from rlx.engine.sharing import SharedStep, SharedUpdate, send
from rlx.engine.step import Step
from rlx.nn.agent import Agent

_PATIENCE = datetime.timedelta(minutes=10)
_CLOSING_SECONDS = 3


@dataclass(frozen=True)
class Team:
    size: int
    make_agent: Callable[[], Agent]
    """It must pickle."""
    plugins: tuple[tuple[str, str], ...]
    """The kinds and names of those that it needs."""


class _Member(Learner):
    make_update, make_step = SharedUpdate, SharedStep

    def _join(self, meeting: str, rank: int, size: int) -> None:
        # All are on this machine, so nothing listens beyond it.
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        backend = "nccl" if self.device.type == "cuda" else "gloo"
        store = group.FileStore(meeting, size)
        group.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE)

    def _align(self, wholly: bool) -> None:
        """Between rounds the leader changes schedules and normalisers. Weights differ only at the start."""
        tensors: list[Tensor] = [*self.agent.buffers(), *self.update.rewards.buffers()]
        if wholly:
            tensors = [*self.update.parameters(), *self.update.buffers()]
        for tensor in tensors:
            whole = tensor.detach().contiguous()
            send(whole)
            tensor.detach().copy_(whole)


class _Blanks(Memory):
    """A follower's batches are overwritten with the leader's."""

    def __init__(self, example: Arrays) -> None:
        self.example = example

    def add(self, chunk: Arrays) -> None:
        raise NotImplementedError

    def batches(self, count: int) -> Iterator[Arrays]:
        return itertools.repeat(self.example, count)


def _follow(pipe: Connection, folders: list[Path], plugins: Any, rank: int) -> None:
    # A scheduler signals every process, and the leader must still finish its round.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        for folder in folders:
            registry.add_folder(folder)
        for plugin in plugins:
            registry.lookup(*plugin)
        team, meeting, first, threads, num_envs, precision, example = pickle.loads(pipe.recv_bytes())
        device = hardware.choose_device("cpu" if first is None else f"cuda:{first + rank}", 0)
        with hardware.tuned(threads):
            member = _Member(team.make_agent().to(device), num_envs, device, precision)
            pipe.send(None)
            member._join(meeting, rank, team.size)
            member.attach(_Blanks(example), example, np.random.default_rng())
            while order := pipe.recv():
                wholly, member._done, *work = order
                member._align(wholly)
                member.practise(*work)
            group.destroy_process_group()
    except Exception as error:  # The leader's end, however it comes, is one too.
        with contextlib.suppress(OSError):
            pipe.send(describe(error))
        os._exit(1)


class Leader(_Member):
    def __init__(self, team: Team, agent: Agent, num_envs: int, device: torch.device, precision: str) -> None:
        super().__init__(agent, num_envs, device, precision)
        self.team = team
        self._first = (device.index or 0) if device.type == "cuda" else None
        if self._first is not None and self._first + team.size > (count := torch.cuda.device_count()):
            raise InputError(
                f"learner.devices={team.size} needs that many GPUs from cuda:{self._first} on, and torch "
                f"sees {count}. Lower it."
            )
        self._pipes: list[Connection] = []
        self._stack = contextlib.ExitStack()
        self._aligned = False

    @property
    def steps(self) -> list[Step]:
        """None: what the processes say to each other cannot be compiled."""
        return []

    def attach(self, memory: Memory, example: Arrays, rng: np.random.Generator) -> None:
        size, (what, count) = self.team.size, ("rows", self.batch_size)
        if "carry" in example:
            what, count = "sequences", example["carry"].shape[1]
        if count % size:
            raise InputError(
                f"A batch has {count} {what}, which learner.devices={size} cannot share equally. "
                "Change agent.batch_size."
            )
        meeting = os.fspath(Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "meeting"))
        orders = (
            self.team,
            meeting,
            self._first,
            torch.get_num_threads(),
            self.num_envs,
            self.update.precision,
        )
        with self._watching():
            for rank in range(1, size):
                self._start(rank)
            for pipe in self._pipes:
                pipe.send_bytes(pickle.dumps((*orders, example)))
            for pipe in self._pipes:
                if failure := pipe.recv():
                    raise RunError(f"A process of learner.devices={size} could not start: {failure}")
            self._join(meeting, 0, size)
            self._stack.callback(group.destroy_process_group)
            super().attach(memory, example, rng)

    def _start(self, rank: int) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_follow, args=(theirs, registry.folders(), self.team.plugins, rank))
        process.start()
        theirs.close()
        self._pipes.append(ours)
        self._stack.callback(process.join, _CLOSING_SECONDS)
        self._stack.callback(process.kill)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        """What torch.distributed says of a lost peer does not tell why it was lost."""
        try:
            yield
        except (RuntimeError, OSError, EOFError) as error:
            for rank, pipe in enumerate(self._pipes, 1):
                if pipe.poll(1):
                    cause = "it was killed"
                    with contextlib.suppress(OSError, EOFError):
                        cause = pipe.recv() or cause
                    raise RunError(f"The learner's process {rank} has ended: {cause}") from error
            raise

    def practise(self, updates: int, step: int) -> None:
        with self._watching():
            for pipe in self._pipes:
                pipe.send((not self._aligned, self._done, updates, step))
            self._align(not self._aligned)
            self._aligned = True
            super().practise(updates, step)

    def close(self) -> None:
        for pipe in self._pipes:  # NCCL waits for every process to leave the group.
            with contextlib.suppress(OSError):
                pipe.send(None)
        self._stack.close()
