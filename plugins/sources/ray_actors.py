"""Actors on Ray."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from rlx.core import (
    ActorsConfig,
    InputError,
    NonNegative,
    Positive,
    Source,
    cluster,
    register,
    require,
    settings,
    usable_ram,
)

log = logging.getLogger(__name__)

# An actor that has room starts well within this.
_USUAL_SECONDS = 15
# What torch and Ray take in each actor, before its env and policy.
_LEAST_ACTOR_BYTES = 150e6


@settings
class RayConfig(ActorsConfig):
    address: str | None = None
    colocate: bool = False
    cpus: NonNegative = 1.0
    gpus: NonNegative = 0.0
    wait: Positive = 300.0

    def __post_init__(self) -> None:
        for name, amount in (("cpus", self.cpus), ("gpus", self.gpus)):
            if (amount > 1 and amount % 1) or 0 < amount < 1e-3:
                raise ValueError(f"{name}={amount:g} must be a whole number, or a share from 0.001 to 1")


class Process:
    def __init__(self, sees_gpus: bool) -> None:
        if not sees_gpus:  # Ray leaves it unset, which shows them all.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


@register("ray")
class Ray(Source):
    """Actors on a local Ray, or on a cluster."""

    Config = RayConfig

    def __init__(self, config: RayConfig, files: Sequence[os.PathLike]) -> None:
        super().__init__(config, files)
        require("ray", "ray", "source=ray")
        # A local Ray has a place for any number of actors, and would start them until memory ran out.
        if not config.address and config.actors * _LEAST_ACTOR_BYTES > usable_ram():
            raise InputError(
                f"source.actors={config.actors} does not fit in this machine's memory, as each takes "
                f"{_LEAST_ACTOR_BYTES / 1e6:.0f} MB or more. Lower it, or give a cluster's source.address."
            )
        self.device = "cuda" if config.gpus else "cpu"
        self._connection = contextlib.ExitStack()
        self._ray: Any = None
        self._processes: dict[int, Any] = {}

    def _connect(self) -> None:
        files = map(os.fspath, self.files)
        self._connection.enter_context(
            cluster.connected(self.config.address, user="source=ray", setting="source.address", files=files)
        )
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._ray, self._class = ray, ray.remote(Process)
        here = ray.get_runtime_context().get_node_id()
        self._strategy = NodeAffinitySchedulingStrategy(here, False) if self.config.colocate else "SPREAD"
        # Only a whole cluster can grow while the actors wait.
        if self.config.colocate or not self.config.address:
            [has] = (node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
            if shortage := self._shortage(has):
                mend = ", or drop source.colocate" if self.config.address else ""
                raise InputError(f"The actors do not fit on the learner's node: {shortage}{mend}.")

    def _shortage(self, has: dict[str, float]) -> str | None:
        for key, kind in (("cpus", "CPU"), ("gpus", "GPU")):
            if (needed := self.config.actors * getattr(self.config, key)) > has.get(kind, 0) + 1e-6:
                return (
                    f"they need {needed:g} {kind}s, and it has {has.get(kind, 0):g}. "
                    f"Lower source.actors or source.{key}"
                )
        return None

    def _create(self, numbers: Sequence[int], cpus: float) -> dict[Any, int]:
        """Gives a call that each actor answers once it is up."""
        gpus = self.config.gpus
        placed = self._class.options(
            num_cpus=cpus, num_gpus=gpus, scheduling_strategy=self._strategy, enable_task_events=False
        )
        for number in numbers:
            if number in self._processes:
                self._ray.kill(self._processes[number])
            self._processes[number] = placed.remote(gpus > 0)
        return {self._processes[number].call.remote(int): number for number in numbers}

    def _late(self, calls: dict[Any, int], seconds: float) -> list[int]:
        _, late = self._ray.wait(list(calls), num_returns=len(calls), timeout=seconds)
        return [calls[call] for call in late]

    def _nodes(self) -> set[str]:
        return {node["NodeID"] for node in self._ray.nodes() if node["Alive"]}

    def start(self, numbers: Sequence[int]) -> None:
        if self._ray is None:
            self._connect()
        while numbers:
            nodes = self._nodes()
            self._place(numbers)
            if nodes <= self._nodes():
                return
            # Ray places actors on a dead node until it misses the heartbeats. They have not failed.
            numbers = [number for number in numbers if self.submit(number, int).exception()]

    def _place(self, numbers: Sequence[int]) -> None:
        config, replacing = self.config, bool(self._processes)
        calls = self._create(numbers, config.cpus)
        if not (late := self._late(calls, min(_USUAL_SECONDS, config.wait))):
            return
        if replacing:
            log.warning("No CPU has come free for %d of the new actors, so they share.", len(late))
            calls = self._create(late, 0)
        else:
            log.warning("Waiting for %d of the %d actors to get a place.", len(late), len(numbers))
        if late := self._late(calls, max(0, config.wait - _USUAL_SECONDS * (not replacing))):
            where = "on the learner's node" if config.colocate else "in the cluster"
            reason = self._shortage(self._ray.cluster_resources()) or "other work holds it. Stop that"
            raise InputError(
                f"After {config.wait:g} s, {len(late)} of the actors have no room {where}: {reason}, "
                "or raise source.wait."
            )

    def submit(self, number: int, function: Callable[..., Any], *arguments: Any) -> Future:
        return self._processes[number].call.remote(function, *arguments).future()

    def share(self, value: Any) -> Any:
        return self._ray.put(value)

    def close(self) -> None:
        with self._connection:
            while self._processes:
                self._ray.kill(self._processes.popitem()[1])
        self._ray = None
