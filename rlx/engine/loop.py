"""The one loop: collect, store, learn, then evaluate, log and checkpoint when due."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
import torch

from rlx.core.env import Env
from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.core.state import GlobalRandom
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.collector import Collector
from rlx.engine.config import LoopConfig
from rlx.engine.evaluation import Stopped, evaluate, periodic_seeds
from rlx.engine.learner import Learner
from rlx.engine.pretraining import Pretraining
from rlx.engine.step import Step
from rlx.nn.agent import Agent

# What `auto` means: so many times in a run.
_LOGS, _EVALUATIONS, _CHECKPOINTS = 100, 10, 10
_MOST_UNSAVED_SECONDS = 600


class Watcher(Protocol):
    """The loop's view of the world outside."""

    def stopping(self) -> bool:
        """Whether to write a checkpoint and return as soon as possible."""

    def on_round(self, trainer: "Trainer") -> None: ...

    def on_metrics(self, row: dict[str, float]) -> None: ...

    def on_checkpoint(self, trainer: "Trainer") -> None:
        """Called just before a checkpoint is written."""


@dataclass
class Position:
    """Where the run stood at the end of its last whole round."""

    step: int = 0
    episodes: int = 0
    settled_step: int = 0
    """The last step whose evaluation, metrics and checkpoint are done."""
    settled_episodes: int = 0
    seconds: float = 0.0
    """Time spent collecting and learning."""
    logged_step: int = 0
    logged_seconds: float = 0.0
    best_step: int | None = None
    best_score: float | None = None
    eval_return: float | None = None
    pretrained: dict[str, float] = field(default_factory=dict)
    """The mean losses of pretraining, until they have been logged."""


def load_weights(agent: Agent, weights: Arrays, source: str) -> None:
    """Load the weights and normalisers that came from `source`, or say how they do not fit."""
    wanted = {name: tuple(values.shape) for name, values in agent.state_dict().items()}
    found = {name: values.shape for name, values in weights.items()}
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"The weights of {source} do not fit: '{name}' is {found.get(name, 'absent')} there and "
                f"{wanted.get(name, 'absent')} here. "
                "Use the same agent, network, spaces and agent.normalize_obs."
            )
    agent.load_state_dict({name: torch.as_tensor(values) for name, values in weights.items()})


class Trainer:
    def __init__(self, config: LoopConfig, collector: Collector, learner: Learner, eval_env: Env) -> None:
        self.config = config
        self.collector = collector
        self.learner = learner
        self.agent = learner.agent
        self.eval_env = eval_env
        self.at = Position()
        self.pretraining: Pretraining | None = None
        self._saved_seconds = 0.0

    @property
    def steps(self) -> list[Step]:
        """What can be compiled."""
        cloning = self.pretraining.learner.steps if self.pretraining and self.pretraining.clones else []
        return [*self.learner.steps, *cloning, self.collector.step]

    @property
    def progress(self) -> float:
        return self.config.progress(self.at.step, self.at.episodes)

    @property
    def solved(self) -> bool:
        wanted, reached = self.config.stop.return_, self.at.eval_return
        return wanted is not None and reached is not None and reached >= wanted

    @property
    def done(self) -> bool:
        return self.progress >= 1 or self.solved

    def rebudgeted(self) -> None:
        """Called when a run is resumed with another budget."""

    def run(self, checkpoints: Checkpoints, watcher: Watcher) -> bool:
        """Train to the end of the budget. Gives False if the watcher stopped it first."""
        at = self.at
        self.learner.schedule(at.step, self.progress)
        try:
            self.pretrain(checkpoints, watcher)
            while True:
                if at.settled_step < at.step:
                    self._settle(checkpoints, watcher)
                if self.done:
                    return True
                self.round(watcher.stopping)
                watcher.on_round(self)
        except Stopped:
            self.save(checkpoints, watcher)
            return False

    def pretrain(self, checkpoints: Checkpoints, watcher: Watcher) -> None:
        if self.pretraining and self.pretraining.done < self.pretraining.updates:
            at, started = self.at, time.perf_counter()
            try:
                at.pretrained = self.pretraining.run(watcher.stopping)
            finally:  # It is training time, but no part of the first row's steps a second.
                at.logged_seconds = at.seconds = at.seconds + time.perf_counter() - started
            self.save(checkpoints, watcher)

    def round(self, stopping: Callable[[], bool]) -> None:
        """Collect one rollout and learn from it."""
        at = self.at
        started = time.perf_counter()
        try:
            chunk = self.collector.collect(stopping)
            if chunk is None:
                raise Stopped
            at.step, at.episodes = self.collector.steps, self.collector.episodes.count
            self.learner.schedule(at.step, self.progress)
            self.learner.learn(chunk, at.step)
        finally:
            at.seconds += time.perf_counter() - started

    def _due(self, every: Literal["auto"] | int | None, times: int) -> bool:
        at = self.at
        if every == "auto":
            before = self.config.progress(at.settled_step, at.settled_episodes)
            return int(self.progress * times) > int(before * times)
        return every is not None and at.step // every > at.settled_step // every

    def _settle(self, checkpoints: Checkpoints, watcher: Watcher) -> None:
        at, config = self.at, self.config
        row: dict[str, float] = {}
        if config.eval.every and (self._due(config.eval.every, _EVALUATIONS) or self.progress >= 1):
            row = self._evaluate(watcher)
        overdue = (
            config.checkpoint.every == "auto" and at.seconds - self._saved_seconds > _MOST_UNSAVED_SECONDS
        )
        resumable = self.done or overdue or self._due(config.checkpoint.every, _CHECKPOINTS)
        if row or self.done or self._due(config.log_every, _LOGS):
            watcher.on_metrics({"step": at.step} | self._drain_metrics() | row)
        at.settled_step, at.settled_episodes = at.step, at.episodes
        if resumable or at.best_step == at.step:
            self.save(checkpoints, watcher, resumable)

    def scores(self, watcher: Watcher) -> dict[str, float]:
        config = self.config.eval
        seeds = periodic_seeds(config)
        return evaluate(
            self.agent.policy, self.eval_env, seeds, config.max_steps, False, watcher.stopping
        ).means()

    def _evaluate(self, watcher: Watcher) -> dict[str, float]:
        at, config = self.at, self.config.eval
        self.learner.check_weights(at.step)
        means = self.scores(watcher)
        at.eval_return = means["return"]
        score = means.get(config.metric.removeprefix("eval/"))
        if score is not None and (at.best_score is None or score >= at.best_score):
            at.best_step, at.best_score = at.step, score
        return {f"eval/{name}": value for name, value in means.items()}

    def _drain_metrics(self) -> dict[str, float]:
        at = self.at
        row = self.collector.episodes.drain_metrics() | self.learner.drain_metrics() | at.pretrained
        at.pretrained = {}
        row |= {f"schedule/{name}": value for name, value in self.agent.hp.scheduled(self.progress).items()}
        row["time/steps_per_s"] = (at.step - at.logged_step) / (at.seconds - at.logged_seconds)
        row["time/train_seconds"] = at.seconds
        at.logged_step, at.logged_seconds = at.step, at.seconds
        return row

    def save(self, checkpoints: Checkpoints, watcher: Watcher, resumable: bool = True) -> None:
        self.learner.check_weights(self.at.step)
        watcher.on_checkpoint(self)
        checkpoints.save(self.collector.steps, self.agent, self if resumable else None, self.at.best_step)
        checkpoints.prune(self.config.checkpoint.keep)
        if resumable:
            self._saved_seconds = self.at.seconds

    def state_dict(self) -> dict[str, Any]:
        shared: dict[str, Any] = {"python": GlobalRandom(), "torch": torch.get_rng_state()}
        if self.learner.device.type == "cuda":
            shared["cuda"] = torch.cuda.get_rng_state()
        return {
            "position": asdict(self.at),
            "collector": self.collector,
            "learner": self.learner,
            "pretraining": self.pretraining,
            "random": shared,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.at = Position(**state["position"])
        self._saved_seconds = self.at.seconds
        self.collector.load_state_dict(state["collector"])
        self.learner.load_state_dict(state["learner"])
        if self.pretraining:
            self.pretraining.load_state_dict(state["pretraining"])
        if self.collector.restarted and not self.collector.filled:  # Otherwise the cut is in the next chunk.
            self.learner.cut_episodes(self.collector.restarted)
        # Last, since replaying the envs may have drawn from them.
        shared = state["random"]
        GlobalRandom.load_state_dict(shared["python"])
        torch.set_rng_state(torch.from_numpy(np.array(shared["torch"])))
        if self.learner.device.type == "cuda" and "cuda" in shared:
            torch.cuda.set_rng_state(torch.from_numpy(np.array(shared["cuda"])))
