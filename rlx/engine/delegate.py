"""Stand-ins for the Collector and the Learner, for an agent that does their work itself."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from rlx.core.env import Env, EnvStep
from rlx.core.errors import InputError, RunError, describe
from rlx.core.registry import Choice
from rlx.core.spaces import Arrays
from rlx.core.state import GlobalRandom
from rlx.engine.config import LoopConfig
from rlx.engine.episodes import Episodes
from rlx.engine.evaluation import Stopped
from rlx.engine.inspector import Inspector
from rlx.engine.loop import Trainer
from rlx.engine.precision import matmul_precision
from rlx.engine.step import Step
from rlx.nn.self_taught import Lesson, SelfTaught
from rlx.nn.tensor_env import TensorEnv

log = logging.getLogger(__name__)

# A rollout cannot be saved partway, so one that is nearly done is worth waiting for.
GRACE_SECONDS = 3.0


class _Collector:
    """Steps the env for the agent, and keeps the raw record of its episodes."""

    filled = 0

    def __init__(self, env: Env, agent: SelfTaught, seeds: list[int]) -> None:
        self.env = env
        self.agent = agent
        self.steps = 0
        self.inspector = Inspector(env)
        self.episodes = Episodes(env.num_envs)
        self.restarted: list[int] = []
        self._stopping: Callable[[], bool] = lambda: False
        self._deadline = math.inf
        self.obs = self._calling(env.reset, seeds)
        self._check(self.obs)

    def _calling(self, method: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return method(argument)
        except Exception as error:
            raise self.inspector.failure(self.steps, f"failed: {describe(error)}") from error

    def _check(self, fields: Arrays) -> None:
        self.inspector.check({name: values[None] for name, values in fields.items()}, self.steps)

    def step(self, actions: Arrays) -> EnvStep:
        if self._stopping():
            self._deadline = min(self._deadline, time.monotonic() + GRACE_SECONDS)
            if time.monotonic() >= self._deadline:
                log.warning("Stopping partway through a rollout, so the run will not resume bit for bit.")
                raise Stopped
        if not all(np.isfinite(values).all() for values in actions.values()):
            raise RunError(f"The policy gave a NaN action at step {self.steps:,}. Try a lower agent.lr.")
        self.steps += self.env.num_envs
        result = self._calling(self.env.step, actions)
        self._check(result.next_obs | {"reward": result.reward})
        if result.ended:
            self._check(result.obs)
        self.episodes.add(result.reward[None], {0: result.ended} if result.ended else {})
        self.obs = result.obs
        if isinstance(self.env, TensorEnv):
            return result._replace(reward=result.reward - self.env.penalty)
        return result

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        """An empty chunk, since the agent keeps what it collects. None if the run is stopping."""
        if stopping():
            return None
        self._stopping, self._deadline = stopping, math.inf
        self.agent.collect()
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"env": self.env, "steps": self.steps, "episodes": self.episodes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        self.episodes.load_state_dict(state["episodes"])
        self.obs, self.restarted = self.env.restore(state["env"])
        for copy in self.restarted:
            self.episodes.forget(copy)


class _Learner:
    def __init__(self, agent: SelfTaught, device: torch.device, precision: str) -> None:
        self.agent = self.memory = agent
        self.device = device
        self.precision = precision
        self.cut_episodes = agent.cut_episodes
        self._totals: dict[str, tuple[float, int]] = {}

    def schedule(self, step: int, progress: float) -> None:
        self.agent.hp.advance(progress, warming_up=False)
        self.agent.schedule(self.agent.hp.scheduled(progress))

    def learn(self, chunk: Arrays, step: int) -> None:
        try:
            with matmul_precision(self.precision):
                metrics = self.agent.learn()
        except ValueError:  # As torch's distributions raise at a NaN.
            self.check_weights(step)
            raise
        for name, value in metrics.items():
            if math.isfinite(value):
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = total + value, count + 1
            else:  # A diagnostic may be undefined with nothing wrong.
                self.check_weights(step)

    def check_weights(self, step: int) -> None:
        if not all(weights.isfinite().all() for weights in self.agent.parameters()):
            raise RunError(
                f"The update blew up at step {step:,}: a weight is NaN or infinite. Try a lower agent.lr, "
                "or agent.normalize_obs and agent.normalize_reward."
            )

    def drain_metrics(self) -> dict[str, float]:
        totals, self._totals = self._totals, {}
        return {f"loss/{name}": total / count for name, (total, count) in totals.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"agent": self.agent.training_state(), "totals": self._totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_training_state(state["agent"])
        self._totals = state["totals"]


class _Trainer(Trainer):
    @property
    def steps(self) -> list[Step]:
        return []


def make_trainer(
    config: LoopConfig,
    agent: SelfTaught,
    memory: Choice,
    env: Env,
    eval_env: Env,
    device: torch.device,
    dataset: Arrays | None = None,
) -> Trainer:
    if dataset is not None or config.pretrain.updates:
        raise InputError("This agent learns only from what it collects. Drop dataset and pretrain.updates.")
    drawing, seeding = np.random.default_rng(config.seed).spawn(2)
    agent.to(device)
    GlobalRandom.seed(config.seed)
    collector = _Collector(env, agent, seeding.integers(2**30, 2**31, env.num_envs).tolist())
    agent.begin(
        Lesson(env.num_envs, lambda: collector.obs, collector.step, memory, config.steps, device, drawing)
    )
    return _Trainer(
        config, cast(Any, collector), cast(Any, _Learner(agent, device, config.precision)), eval_env
    )
