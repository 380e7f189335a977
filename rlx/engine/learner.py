"""Everything about learning that is the same for all agents."""

import math
from typing import Any

import numpy as np
import torch

from rlx.core.agent_config import OffPolicyConfig
from rlx.core.errors import RunError
from rlx.core.memory import Memory
from rlx.core.spaces import Arrays
from rlx.engine.step import Step
from rlx.engine.update import Update
from rlx.nn.agent import Agent
from rlx.nn.normalizers import RewardScaler


class Learner:
    """Takes chunks of experience into the memory, and updates the agent from it."""

    memory: Memory
    step: Step

    def __init__(self, agent: Agent, num_envs: int, device: torch.device, precision: str) -> None:
        self.agent = agent
        self.config = agent.config
        self.device = device
        self.update = Update(agent, num_envs, precision).to(device)
        self.batch_size, self.updates = self.config.plan(num_envs * self.config.rollout_steps)
        off_policy = isinstance(self.config, OffPolicyConfig)
        self.warmup = self.config.warmup if off_policy else 0
        self.n_step = self.config.n_step if off_policy else 1
        self._prepares = type(agent).prepare is not Agent.prepare
        self._reads_chunks = self._prepares or self.config.normalize_obs or self.config.normalize_reward
        self._unreported = 0

    def attach(self, memory: Memory, example: Arrays, rng: np.random.Generator) -> None:
        """Learn from `memory`, whose batches are like `example`."""
        self.memory = memory
        self.step = Step("update", self.update, example, rng, self.device)

    def schedule(self, step: int, progress: float) -> None:
        self.agent.hp.advance(progress, warming_up=step < self.warmup)

    @torch.no_grad()
    def prepare(self, chunk: Arrays, observe: bool = True) -> Arrays:
        """The chunk with the agent's extra fields, after the normalisers have seen it."""
        if not self._reads_chunks:
            return chunk
        fields = {name: torch.as_tensor(values, device=self.device) for name, values in chunk.items()}
        for name in self.agent.task.inputs.features:
            for key in (name, f"next_{name}"):
                fields[key] = fields[key].flatten(0, 1)
        if observe:
            self.agent.task.inputs.observe(fields)
            if isinstance(self.update.rewards, RewardScaler):
                ended = fields["terminated"] | fields["truncated"]
                self.update.rewards.observe(fields["reward"], ended, self.agent.hp.gamma)
        extras = self.agent.prepare(self.update.batch(fields)) if self._prepares else {}
        return chunk | {name: values.cpu().numpy() for name, values in extras.items()}

    def learn(self, chunk: Arrays, step: int) -> None:
        """Store the chunk that ended at env step `step`, then do a round of updates."""
        self.memory.add(self.prepare(chunk))
        if step < self.warmup:
            return
        every = self.config.target_every if self.agent.targets else None
        if every and step // every > (step - chunk["reward"].size) // every:
            self.update.move_targets()
        for batch in self.memory.batches(self.updates):
            self.step(batch)
        self._unreported += self.updates
        if not math.isfinite(self.update.totals[0]):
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
        count, self._unreported = self._unreported, 0
        totals = zip(self.update.metrics, self.update.totals.tolist(), strict=False)
        self.update.totals.zero_()
        return {f"loss/{name}": total / count for name, total in totals if count}

    def state_dict(self) -> dict[str, Any]:
        """All but the agent's weights, which a checkpoint keeps in a file of their own."""
        update = {name: t for name, t in self.update.state_dict().items() if not name.startswith("agent.")}
        return {"update": update, "unreported": self._unreported, "memory": self.memory, "rng": self.step.rng}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state["update"].items():
            self.update.get_buffer(name).copy_(torch.as_tensor(saved))
        self._unreported = state["unreported"]
        self.memory.load_state_dict(state["memory"])
        self.step.rng.bit_generator.state = state["rng"]
