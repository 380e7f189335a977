"""Everything about learning that is the same for all agents."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rlx.core.agent_config import OffPolicyConfig
from rlx.core.errors import InputError, RunError
from rlx.core.memory import Memory
from rlx.core.spaces import Arrays
from rlx.engine.step import Step
from rlx.engine.update import Period, Update
from rlx.nn.agent import Agent
from rlx.nn.batch import Rollout
from rlx.nn.exploration import ParameterNoise
from rlx.nn.inputs import Tensors
from rlx.nn.normalizers import RewardScaler


class Learner:
    """Takes chunks of experience into the memory, and updates the agent from it."""

    memory: Memory
    name = "update"
    make_update: Callable[[Agent, int, str], Update] = Update
    make_step: Callable[..., Step] = Step

    def __init__(self, agent: Agent, num_envs: int, device: torch.device, precision: str) -> None:
        self.agent = agent
        self.config = agent.config
        self.device = device
        self.update = self.make_update(agent, num_envs, precision).to(device)
        self.num_envs = num_envs
        self.rows = num_envs * self.config.rollout_steps
        self.batch_size, self.updates = self.config.plan(self.rows)
        off_policy = isinstance(self.config, OffPolicyConfig)
        self.warmup = self.config.warmup if off_policy else 0
        self.n_step = self.config.n_step if off_policy else 1
        self._target_every = self.config.target_every if agent.targets else None
        self._prepares = type(agent).prepare is not Agent.prepare
        self._reads_chunks = self._prepares or self.config.normalize_reward
        self._perturbs = any(isinstance(part, ParameterNoise) for part in agent.modules())
        self._done = self._unreported = 0

    def attach(self, memory: Memory, example: Arrays, rng: np.random.Generator) -> None:
        """Learn from `memory`, whose batches are like `example`."""
        name = self.name
        self.memory, self.rng = memory, rng
        self._by_period = {
            period: self.make_step(
                f"delayed {name}" if n else name, Period(self.update, period), example, rng, self.device
            )
            for n, period in enumerate(self.update.periods)
        }
        if "weight" in example and not any(step.results for step in self._by_period.values()):
            raise InputError(
                f"The memory draws by priority, but no loss of {type(self.agent).__name__} reports `errors` "
                "to rank by. Use memory=replay."
            )

    @property
    def steps(self) -> list[Step]:
        """What can be compiled: a step for each period of the agent's objectives."""
        return list(self._by_period.values())

    def schedule(self, step: int, progress: float) -> None:
        self.agent.hp.advance(progress, warming_up=step < self.warmup)
        self.memory.schedule(progress)

    def _tensors(self, chunk: Arrays) -> Tensors:
        """The chunk, with time and env in one axis for all that networks read."""
        flat = {prefix + name for name in self.agent.task.inputs.names for prefix in ("", "next_")}
        return {
            name: torch.as_tensor(v.reshape(-1, *v.shape[2:]) if name in flat else v, device=self.device)
            for name, v in chunk.items()
        }

    @torch.no_grad()
    def prepare(self, chunk: Arrays, observe: bool = True) -> Arrays:
        """The chunk with the agent's extra fields, after the reward's scaler has seen it."""
        if not self._reads_chunks:
            return chunk
        fields = self._tensors(chunk)
        if observe and isinstance(self.update.rewards, RewardScaler):
            ended = fields["terminated"] | fields["truncated"]
            self.update.rewards.observe(fields["reward"], ended, self.agent.hp.gamma)
        if not self._prepares:
            return chunk
        fields["reward"] = self.update.scaled(fields["reward"])
        extras = self.agent.prepare(Rollout(fields, self.agent.task.inputs))
        return chunk | {name: values.cpu().numpy() for name, values in extras.items()}

    def _observe(self, chunk: Arrays) -> None:
        if self.config.normalize_obs:
            self.agent.task.inputs.observe(self._tensors(chunk))

    def _passed(self, every: int, step: int) -> bool:
        """Whether the round that ends at `step` has crossed a multiple of `every`."""
        return step // every > (step - self.rows) // every

    def learn(self, chunk: Arrays, step: int) -> None:
        """Store the chunk that ended at env step `step`, if there is one, then do a round of updates."""
        # An on-policy agent must learn with the statistics that it acted with, once it has any.
        late = not self.config.replays and step > self.rows
        if chunk:
            if not late:
                self._observe(chunk)
            self.memory.add(self.prepare(chunk))
        if step < self.warmup:
            return
        self.practise(self.updates, step)
        if late:
            self._observe(chunk)
        if self._perturbs and chunk and self._passed(self.config.noise_every * self.num_envs, step):
            policy: Any = self.agent.policy
            policy.explorer.redraw(policy.actor, policy.head, policy.inputs(self._tensors(chunk)), policy.hp)

    def practise(self, updates: int, step: int) -> None:
        if self._target_every and self._passed(self._target_every, step):
            self.update.move_targets()
        for batch in self.memory.batches(updates):
            self._done += 1
            for period, run in self._by_period.items():
                if self._done % period == 0 and (results := run(batch)):
                    self.memory.prioritize(results["errors"])
        self._unreported += updates
        if not math.isfinite(self.update.totals.sum()):
            raise self._blown_up(step)

    def cut_episodes(self, copies: list[int]) -> None:
        self.memory.cut_episodes(copies)
        if isinstance(self.update.rewards, RewardScaler):
            self.update.rewards.running[copies] = 0

    def check_weights(self, step: int) -> None:
        if not all(weights.isfinite().all() for weights in self.agent.parameters()):
            raise self._blown_up(step)

    def _blown_up(self, step: int) -> RunError:
        totals = zip(self.update.metrics, self.update.totals.tolist(), strict=False)
        sources = ", ".join(f"loss/{name}" for name, total in totals if not math.isfinite(total))
        return RunError(
            f"The update blew up at step {step:,}: {sources or 'a weight'} is NaN or infinite. Try a lower "
            "agent.lr, or agent.max_grad_norm, agent.normalize_obs and agent.normalize_reward."
        )

    def drain_metrics(self) -> dict[str, float]:
        """The mean of each loss metric since the last call."""
        before, self._unreported = self._done - self._unreported, 0
        counts = {
            name: self._done // period - before // period for name, period in self.update.metrics.items()
        }
        totals = zip(counts.items(), self.update.totals.tolist(), strict=False)
        self.update.totals.zero_()
        return {f"loss/{name}": total / count for (name, count), total in totals if count}

    def state_dict(self) -> dict[str, Any]:
        """All but the agent's weights, which a checkpoint keeps in a file of their own."""
        update = {name: t for name, t in self.update.state_dict().items() if not name.startswith("agent.")}
        counts = {"done": self._done, "unreported": self._unreported}
        return {"update": update, "memory": self.memory, "rng": self.rng} | counts

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state["update"].items():
            self.update.get_buffer(name).copy_(torch.as_tensor(saved))
        self._done, self._unreported = state.get("done", 0), state["unreported"]  # Format 1 has no count.
        self.memory.load_state_dict(state["memory"])
        self.rng.bit_generator.state = state["rng"]
