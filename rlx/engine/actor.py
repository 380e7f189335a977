"""What runs in an actor's process: the collector and Policy of a local run, behind a few calls."""

import contextlib
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlx.core.env import Env
from rlx.core.errors import InputError, RunError, describe
from rlx.core.spaces import Arrays
from rlx.core.state import GlobalRandom, capture
from rlx.engine import hardware
from rlx.engine.accelerate import accelerate
from rlx.engine.learner import Learner
from rlx.engine.rolling import collector_class
from rlx.engine.tally import Tally
from rlx.nn.agent import Agent
from rlx.nn.policy import Policy

# A slow rollout is taken in several calls, so that an actor soon answers a request for its state.
_CALL_SECONDS = 1.0


@dataclass(frozen=True)
class Orders:
    """All that one actor is started from."""

    make_env: Callable[[], Env]
    make_agent: Callable[[Env], Agent]
    number: int
    actors: int
    device: str
    threads: int
    compiled: bool
    rng: np.random.Generator
    env_seeds: list[int]
    shared_seed: int
    saved: dict[str, Any] | None = field(default=None, repr=False)


class Begun(NamedTuple):
    compiled: bool
    restarted: list[int]
    """The env copies that could not be restored."""


class Delivery(NamedTuple):
    chunk: Arrays | None
    """None while the rollout is unfinished."""
    version: int
    """Of the weights that the rollout began with."""
    episodes: list[dict[str, float]]
    cut: list[int]
    """The copies that do not follow from this actor's chunk before."""
    busy: float
    idle: float


class Failure(NamedTuple):
    message: str
    details: str
    lasting: bool
    """Whether another actor would do no better."""


def policy_tensors(policy: Policy) -> list[Tensor]:
    """All that changes in a policy: weights, normalisers and scheduled settings."""
    return list(dict.fromkeys([*policy.state_dict(keep_vars=True).values(), policy.hp.values]))


class _Listed(Tally):
    """Keeps each episode's numbers, for the learner to tally."""

    def __init__(self) -> None:
        self.numbers: list[dict[str, float]] = []

    def add(self, numbers: Mapping[str, float]) -> None:
        self.numbers.append(dict(numbers))


class Actor:
    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._version = 0
        self._cut: list[int] = []
        self._answered: float | None = None

    def begin(self, orders: Orders) -> Begun:
        env = self._stack.enter_context(orders.make_env())
        self._stack.enter_context(hardware.tuned(orders.threads))
        device = hardware.choose_device(orders.device, 0)
        agent: Any = orders.make_agent(env).to(device)
        if hasattr(agent, "as_actor"):
            agent.as_actor(orders.number, orders.actors)
        # It lays the weights out as in a local run, which gives the same compiled code and the same bits.
        Learner(agent, env.num_envs, device, "fp32")
        self._tensors = [tensor.detach() for tensor in policy_tensors(agent.policy)]
        self.collector = collector = collector_class(env)(
            env, agent.policy, agent.config.rollout_steps, orders.rng, device
        )
        self._ended = collector.episodes.tally = _Listed()
        compiled = orders.compiled and accelerate([collector.step], "auto", lambda text: None)
        GlobalRandom.seed(orders.shared_seed)
        if orders.shared_seed != torch.initial_seed():
            torch.manual_seed(orders.shared_seed)
        collector.start(orders.env_seeds)
        if orders.saved:
            self._load(orders.saved)
        return Begun(compiled, collector.restarted)

    def collect(self, version: int, weights: list[np.ndarray]) -> Delivery:
        began, collector = time.perf_counter(), self.collector
        for tensor, values in zip(self._tensors, weights, strict=True):
            tensor.copy_(torch.tensor(values))
        if not collector.filled:
            self._version = version
        first_step, deadline = collector.steps, began + _CALL_SECONDS
        chunk = collector.collect(lambda: time.perf_counter() > deadline and collector.steps > first_step)
        episodes: list[dict[str, float]] = []
        cut: list[int] = []
        if chunk is not None:
            episodes, self._ended.numbers = self._ended.numbers, episodes
            cut, self._cut = self._cut, cut
        idle, self._answered = began - (self._answered or began), time.perf_counter()
        return Delivery(chunk, self._version, episodes, cut, self._answered - began, idle)

    def state(self) -> dict[str, Any]:
        shared = {"python": GlobalRandom(), "torch": torch.get_rng_state()}
        return capture({"collector": self.collector, "version": self._version, "cut": self._cut} | shared)

    def _load(self, saved: dict[str, Any]) -> None:
        collector = self.collector
        collector.load_state_dict(saved["collector"])
        self._version = saved["version"]
        self._cut = saved["cut"] + ([] if collector.filled else collector.restarted)
        GlobalRandom.load_state_dict(saved["python"])
        torch.set_rng_state(torch.tensor(saved["torch"]))

    def close(self) -> None:
        self._stack.close()


_actor = Actor()


def serve(method: str, *arguments: Any) -> Any:
    """Call a method of this process's actor. An error is returned, as its class may not travel."""
    try:
        return getattr(_actor, method)(*arguments)
    except Exception as error:
        with contextlib.suppress(Exception):
            _actor.close()
        # The collector's own checks, as for a NaN, have no cause. An env that raised may recover.
        lasting = isinstance(error, InputError | RunError) and error.__cause__ is None
        return Failure(describe(error), traceback.format_exc(), lasting)
