"""Collecting from a tensor env, whose rollouts run with no NumPy or Python of ours between their steps."""

from collections.abc import Callable

import numpy as np
import torch

from rlx.core.env import Env
from rlx.core.errors import describe
from rlx.core.spaces import Arrays
from rlx.engine.collector import Act, Collector
from rlx.engine.step import Step
from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy
from rlx.nn.tensor_env import Running, States, TensorEnv, endings, part_of, where_ended
from rlx.ops.noise import Noise

# A call cannot be interrupted, and its buffers come on top of the chunk's.
_MOST_TURNS, _MOST_BYTES = 256, 1 << 26


class _Roll(States):
    """Acts and steps the env. The states of both stay in its buffers, so it needs no inputs."""

    def __init__(self, policy: Policy, running: Running) -> None:
        first = policy.first_state(running.copies, exploring=True)
        super().__init__({name: torch.from_numpy(values) for name, values in first.items()})
        self.act, self.running = Act(policy), running

    @torch.no_grad()
    def forward(self, inputs: Tensors, noise: Noise) -> Tensors:
        obs = {name: values.clone() for name, values in self.running.observe().items()}
        results = self.act(obs | self.state, noise)
        actions = {name[4:]: results.pop(name) for name in list(results) if name.startswith("env.")}
        stepped = self.running(actions, noise)
        results |= obs | {f"next_{name}": values for name, values in part_of(stepped, "next").items()}
        results |= {name: self.state[name].clone() for name in self.act.policy.state}
        ended = stepped["terminated"] | stepped["truncated"]
        for name, state in self.state.items():
            state.copy_(where_ended(ended, state.new_zeros(()), results[f"next_{name}"]))
        return results | {name: values for name, values in stepped.items() if not name.startswith("next:")}


class Rolling(Collector):
    env: TensorEnv

    def _make_step(
        self, policy: Policy, rng: np.random.Generator, device: torch.device
    ) -> tuple[Step, Arrays]:
        roll = _Roll(policy, self.env.running).to(device)
        self.state = roll.state
        size = sum(values.nbytes for values in (self.obs | self.state).values())
        most = max(1, min(_MOST_TURNS, _MOST_BYTES // size))
        turns = max(count for count in range(1, most + 1) if self.rollout_steps % count == 0)
        step = Step("acting", roll, {}, rng, device, turns)
        return step, {name: v[0] for name, v in step.results.items() if not name.startswith("info:")}

    def _fill(self, stopping: Callable[[], bool]) -> None:
        turns, copies = len(self.step.turns), self.env.num_envs
        while self.filled < self.rollout_steps and not stopping():
            # An earlier release may have stopped at any step.
            count = turns - self.filled % turns
            try:
                results = self.step({}, None if count == turns else count)
            except Exception as error:
                raise self.inspector.failure(self.steps + copies, f"failed: {describe(error)}") from error
            results = {name: values[:count] for name, values in results.items()}
            if not results["finite"].all():
                t = int(results["finite"].argmin())
                self.steps += t * copies
                raise self._not_finite({name: results[name][t] for name in self.obs})
            self.episodes.add(results["reward"], endings(results))
            for name, field in self.chunk.items():
                field[self.filled : self.filled + count] = results[name]
            self.filled += count
            self.steps += count * copies
        if self.filled == self.rollout_steps and "penalty" in self.chunk:
            self.chunk["reward"] -= self.chunk["penalty"]


def collector_class(env: Env) -> type[Collector]:
    return Rolling if isinstance(env, TensorEnv) else Collector
