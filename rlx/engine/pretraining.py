"""Learning from a dataset before the first step in the env."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rlx.core.spaces import Arrays
from rlx.core.state import restore
from rlx.engine.evaluation import Stopped
from rlx.engine.learner import Learner
from rlx.nn.agent import Agent, Loss, Objective
from rlx.nn.batch import Batch
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise


@torch.no_grad()
def as_chunk(dataset: Arrays, agent: Agent, example: Arrays) -> Arrays:
    """A dataset's rows as the chunk of one env copy. Fields that only the policy could give are zero."""
    head, device, rows = agent.policy.head, agent.hp.values.device, len(dataset["reward"])
    taken = {leaf.name: torch.as_tensor(dataset[f"env.{leaf.name}"], device=device) for leaf in head.actions}
    known = dataset | {"action": head.from_env(taken).cpu().numpy()}
    return {
        name: known[name][:, None] if name in known else np.zeros((rows, 1, *like.shape[2:]), like.dtype)
        for name, like in example.items()
    }


class Cloning(Agent):
    """Fits a copy of an agent's policy to the dataset's actions, which leaves the agent's optimiser fresh."""

    def __init__(self, student: Agent) -> None:
        super().__init__(student.config, student.task)
        actor, head = copy.deepcopy((student.policy.actor, student.policy.head))
        self.policy = Policy(student.task.inputs, actor, head, self.hp)

    def objectives(self) -> list[Objective]:
        return [Objective(self.loss, [self.policy])]

    def loss(self, batch: Batch, noise: Noise) -> Loss:
        return self.policy.head.imitation(self.policy.scores(batch.obs), batch.action).mean(), {}


def _copy_policy(source: Agent, target: Agent) -> None:
    target.policy.actor.load_state_dict(source.policy.actor.state_dict())
    target.policy.head.load_state_dict(source.policy.head.state_dict())


class Pretraining:
    """Runs a learner on its memory alone: the agent's own learner, or that of a `Cloning` of it."""

    def __init__(self, agent: Agent, learner: Learner, updates: int) -> None:
        self.agent, self.learner, self.updates = agent, learner, updates
        self.clones = learner.agent is not agent
        self.done = 0

    def run(self, stopping: Callable[[], bool]) -> dict[str, float]:
        """Do the updates that are left, and give their mean losses."""
        learner = self.learner
        if self.clones and not self.done:
            _copy_policy(self.agent, learner.agent)  # `init_from` may have changed it.
        while self.done < self.updates:
            if stopping():
                raise Stopped
            count = min(learner.updates, self.updates - self.done)
            # Targets move as if each round of updates had followed a rollout.
            learner.practise(count, (self.done // learner.updates + 1) * learner.rows)
            self.done += count
        if self.clones:
            _copy_policy(learner.agent, self.agent)
            for online, target in self.agent.targets:
                target.load_state_dict(online.state_dict())
        return {name.replace("loss/", "pretrain/"): mean for name, mean in learner.drain_metrics().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done} | (
            {"clone": self.learner.agent, "learner": self.learner} if self.clones else {}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done = state["done"]
        if self.clones:
            restore(self.learner.agent, state["clone"])
            self.learner.load_state_dict(state["learner"])
