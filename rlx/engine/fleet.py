"""Collecting with actors in other processes: weights go out to them, and chunks come back.

The learner sees one chunk as wide as all the actors' env copies, with a block of columns for each actor.
"""

import dataclasses
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rlx.core.env import Env
from rlx.core.errors import InputError
from rlx.core.ram import usable_ram
from rlx.core.source import Source
from rlx.core.spaces import Arrays
from rlx.engine.actor import Begun, Delivery, Failure, Orders, policy_tensors
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.collector import Collector
from rlx.engine.episodes import Episodes
from rlx.engine.learner import Learner
from rlx.engine.loop import Trainer, Watcher
from rlx.engine.roster import Roster
from rlx.engine.tally import Tally
from rlx.nn.agent import Agent

log = logging.getLogger(__name__)

Arrival = tuple[int, Delivery]
"""A chunk, with the number of its actor."""


@dataclasses.dataclass(frozen=True)
class Actors:
    """A source, and what its actors build their parts with. Those two must pickle."""

    source: Source
    make_env: Callable[[], Env]
    make_agent: Callable[[Env], Agent]


class Fleet:
    """Stands in for the collector. `model` is one like the actors' own, which never runs."""

    filled, restarted = 0, ()

    def __init__(self, actors: Actors, model: Collector, learner: Learner, seed: int) -> None:
        self.actors, self.config, self.learner, self.seed = actors, actors.source.config, learner, seed
        self.env, self.step = model.env, model.step
        self.count = self.config.actors
        allowed, wanted = learner.config.allows_lag, self.config.asynchronous
        if wanted is True and not allowed:
            raise InputError(
                "source.asynchronous=true gives stale data, and this agent learns only from its latest "
                "policy. Drop it, or use agent=impala or an agent that replays."
            )
        self.asynchronous = allowed if wanted == "auto" else wanted
        size = self.count * sum(values.nbytes for values in model.chunk.values())
        if (3 + self.config.queue * self.asynchronous) * size > usable_ram():
            raise InputError(
                f"One round of all the actors would take {size / 1e9:,.1f} GB, too much for this machine. "
                "Lower source.actors, source.queue, agent.rollout_steps or env.num_envs."
            )
        self.chunk = {name: np.concatenate([v] * self.count, 1) for name, v in model.chunk.items()}
        self.steps = self.version = self.lives = 0
        """`version` counts the updates so far, and `lives` the actors that were given fresh seeds."""
        self.episodes = Episodes(0)
        self._roster = Roster(actors.source)
        self._queue: list[Arrival] = []
        self._ahead = [0] * self.count
        """How many chunks each actor has been asked for that the learner has not taken."""
        self._blocks: dict[int, int] = {}
        """Where the round before had each actor's latest chunk."""
        self._fresh: set[int] = set()
        """The replacements that have yet to deliver."""
        self._lost: dict[int, Failure] = {}
        """The dead that have yet to be replaced."""
        self._depth = 0
        self._saved: list[dict[str, Any] | None] | None = None
        self._weights: Any = None
        self._tensors: list[torch.Tensor] = []
        self._means, self._replaced = Tally(), 0
        self._seconds: dict[str, float] = defaultdict(float)
        self._drained_at = time.perf_counter()

    def start(self, seeds: list[int]) -> None:
        """Take the env copies' first seeds. The processes wait until the run needs them."""
        self._first_seeds = np.reshape(seeds, (self.count, -1)).tolist()

    def _orders(self, number: int, first: bool = False, saved: dict[str, Any] | None = None) -> Orders:
        if not (first or saved):
            self.lives += 1
            self._fresh.add(number)
        # A longer key than those of the run's own generators, so that it meets none of them.
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(self.lives, number, 0)))
        seeds, shared_seed = rng.integers(2**30, 2**31, self.env.num_envs).tolist(), int(rng.integers(2**32))
        if first:
            seeds = self._first_seeds[number]
            if number == 0:  # As in a local run.
                rng, shared_seed = self.step.rng, self.seed
        threads = self.config.threads
        if threads == "auto":
            threads = torch.get_num_threads() if self.count == 1 and not self.asynchronous else 1
        makers, device = (self.actors.make_env, self.actors.make_agent), self.actors.source.device
        return Orders(
            *makers, number, self.count, device, threads, self.step.compiled, rng, seeds, shared_seed, saved
        )

    def launch(self, stopping: Callable[[], bool]) -> None:
        """Start the actors, and wait until they are ready."""
        way = "asynchronously" if self.asynchronous else "in step with the learner"
        log.info("Starting %d actor%s, to collect %s.", self.count, "s" * (self.count > 1), way)
        if self._saved and self.asynchronous:
            log.warning("An asynchronous run does not resume bit for bit: its actors start new episodes.")
        elif self._saved and None in self._saved:
            log.warning("An actor had died when the checkpoint was written, so it starts new episodes.")
        saved = self._saved or [None] * self.count
        self._tensors = policy_tensors(self.learner.agent.policy)
        self._roster.start([self._orders(n, not self._saved, saved[n]) for n in range(self.count)])
        while any(map(self._roster.unanswered, range(self.count))) and not stopping():
            self._receive(True, stopping)
        self._drained_at = time.perf_counter()

    def close(self) -> None:
        self._roster.close()

    def _ask(self, number: int) -> None:
        """Ask for as many chunks as the actor may be ahead by. That bound is the back-pressure."""
        while self._weights is not None and self._ahead[number] < (
            self.config.queue if self.asynchronous else 1
        ):
            self._roster.ask(number, "collect", self.version, self._weights)
            self._ahead[number] += 1

    def _hear(self, number: int, answer: Any) -> None:
        if isinstance(answer, Delivery):
            self._seconds["actor_busy"] += answer.busy
            self._seconds["actor_idle"] += answer.idle
            if answer.chunk is None:
                self._ahead[number] -= 1
            else:
                if number in self._fresh:
                    self._fresh.remove(number)
                    answer = answer._replace(cut=list(range(self.env.num_envs)))
                self._queue.append((number, answer))
        elif isinstance(answer, Begun):
            if self.step.compiled and not answer.compiled:
                log.warning("Actor %d runs eagerly, as its node cannot compile. Install g++ there.", number)
            if answer.restarted:
                log.warning(
                    "The env %s could not be restored exactly, so %d copies of actor %d start a new episode.",
                    *(self.env.id, len(answer.restarted), number),
                )

    def _receive(self, wait: bool, stopping: Callable[[], bool]) -> None:
        for number, answer in self._roster.answers(wait):
            if isinstance(answer, Failure):
                self._lost[number] = answer
            else:
                self._hear(number, answer)
                self._ask(number)
        if not stopping():  # The signal that stops the run may have reached the actors too.
            self._replace_lost()

    def _replace_lost(self) -> None:
        lost, self._lost = self._lost, {}
        if lost:
            self._roster.replace(lost, self._orders)
        for number in lost:
            self._replaced += 1
            self._ahead[number] = sum(sender == number for sender, _ in self._queue)
            self._ask(number)

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        """The next chunk, which the next call overwrites. None if the run is stopping."""
        if not self._roster.started and not stopping():
            self.launch(stopping)
        if stopping():
            return None
        self._weights = self.actors.source.share([t.detach().cpu().numpy().copy() for t in self._tensors])
        try:
            self._replace_lost()
            for number in range(self.count):
                self._ask(number)
            began = time.perf_counter()
            taken = (self._first_to_come if self.asynchronous else self._one_from_each)(stopping)
            self._seconds["learner_idle"] += time.perf_counter() - began
        finally:
            self._weights = None
        return self._join(taken) if taken else None

    def _one_from_each(self, stopping: Callable[[], bool]) -> list[Arrival] | None:
        while len(self._queue) < self.count:
            if stopping():
                return None
            self._receive(True, stopping)
        taken, self._queue, self._ahead = self._queue, [], [0] * self.count
        return sorted(taken, key=lambda arrival: arrival[0])

    def _first_to_come(self, stopping: Callable[[], bool]) -> list[Arrival] | None:
        """A slow or dead actor holds nothing up, since the others take its place."""
        self._receive(False, stopping)
        self._depth = len(self._queue)
        taken: list[Arrival] = []
        while True:
            # Each actor's oldest chunk comes before any one's second.
            turns: dict[int, itertools.count] = defaultdict(itertools.count)
            waiting = sorted(self._queue, key=lambda arrival: next(turns[arrival[0]]))
            wanted = self.count - len(taken)
            self._queue = waiting[wanted:]
            for number, delivery in waiting[:wanted]:
                taken.append((number, delivery))
                self._ahead[number] -= 1
                self._ask(number)
            if len(taken) == self.count:
                return taken
            if stopping():
                return None
            self._receive(True, stopping)

    def _join(self, taken: list[Arrival]) -> Arrays:
        """Put each chunk after its actor's chunk before, where that can be. Elsewhere, cut the episodes."""
        width, cut = self.env.num_envs, []
        followed = [self._blocks.pop(number, None) for number, _ in taken]
        free = iter(sorted(set(range(self.count)).difference(followed)))
        self._blocks = {}
        for (number, delivery), before in zip(taken, followed, strict=True):
            self._blocks[number] = block = next(free) if before is None else before
            cut += [block * width + copy for copy in (range(width) if before is None else delivery.cut)]
            assert delivery.chunk is not None
            for name, values in self.chunk.items():
                values[:, block * width : (block + 1) * width] = delivery.chunk[name]
            for numbers in delivery.episodes:
                self.episodes.record(numbers)
        if cut and self.steps:
            self.learner.cut_episodes(cut)
        self.steps += self.learner.rows
        lag = self.version - sum(delivery.version for _, delivery in taken) / self.count
        self._means.add({"source/policy_lag": lag, "source/queue_depth": self._depth})
        return self.chunk

    def drain_metrics(self) -> dict[str, float]:
        means, self._means = self._means, Tally()
        spent, self._seconds = self._seconds, defaultdict(float)
        since, self._drained_at = self._drained_at, time.perf_counter()
        row = means.means() | {"source/replaced_actors": self._replaced}
        row["time/learner_idle"] = spent["learner_idle"] / (self._drained_at - since)
        if spent["actor_busy"]:
            row["time/actor_idle"] = spent["actor_idle"] / (spent["actor_idle"] + spent["actor_busy"])
        return row

    def _actor_states(self) -> list[dict[str, Any] | None]:
        """None for one that has died, which the next round replaces."""
        states: list[dict[str, Any] | None] = [None] * self.count
        asked = set(range(self.count)) - self._lost.keys()
        for number in asked:
            self._roster.ask(number, "state")
        while asked:
            for number, answer in self._roster.answers(wait=True):
                if isinstance(answer, Failure):
                    self._lost[number] = answer
                elif isinstance(answer, dict):
                    states[number] = None if number in self._fresh else answer
                else:
                    self._hear(number, answer)
                    continue
                asked.discard(number)
        return states

    def state_dict(self) -> dict[str, Any]:
        """An asynchronous run keeps nothing of its actors, who are ahead of the learner."""
        actors = self._saved
        if self._roster.started:
            actors = [None] * self.count if self.asynchronous else self._actor_states()
        # A stop may come after some actors have delivered their part of a round.
        queue = [] if self.asynchronous else self._queue
        counts = {"steps": self.steps, "version": self.version, "lives": self.lives}
        tallies = {"episodes": self.episodes, "means": self._means, "replaced": self._replaced}
        return counts | tallies | {"actors": actors, "queue": queue}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.version, self.lives = state["steps"], state["version"], state["lives"]
        self.episodes.load_state_dict(state["episodes"])
        self._means.load_state_dict(state["means"])
        self._saved, self._replaced = state["actors"], state["replaced"]
        self._queue = [(number, Delivery(*parts)) for number, parts in state["queue"]]
        for number, _ in self._queue:
            self._ahead[number] += 1
        self._blocks = {number: number for number in range(self.count)}


class FleetTrainer(Trainer):
    collector: Any

    def run(self, checkpoints: Checkpoints, watcher: Watcher) -> bool:
        """The actors hold their share of a cluster only while the run trains."""
        try:
            if not self.done:
                self.collector.launch(watcher.stopping)
            return super().run(checkpoints, watcher)
        finally:
            self.collector.close()

    def round(self, stopping: Callable[[], bool]) -> None:
        super().round(stopping)
        if self.at.step >= self.learner.warmup:
            self.collector.version += self.learner.updates

    def _drain_metrics(self) -> dict[str, float]:
        return super()._drain_metrics() | self.collector.drain_metrics()
