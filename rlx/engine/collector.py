"""Running the policy in the env, a chunk at a time."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import psutil
import torch
from torch import nn

from rlx.core.env import Env, EnvStep
from rlx.core.errors import InputError, RunError, describe
from rlx.core.spaces import Arrays
from rlx.core.state import Stateful
from rlx.engine.step import Step
from rlx.engine.tally import Tally
from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy
from rlx.nn.tensor_env import Running, TensorEnv, env_step
from rlx.ops.noise import Noise


class _Act(nn.Module):
    """With a tensor env's `running`, it takes the env's step too."""

    def __init__(self, policy: Policy, running: Running | None) -> None:
        super().__init__()
        self.policy = policy
        self.running = running

    @torch.no_grad()
    def forward(self, obs: Tensors, noise: Noise) -> Tensors:
        actions, kept = self.policy(obs, noise)
        # Checked here because it is free in compiled code, and no NaN may reach the env.
        floats = [values for values in (*obs.values(), *kept.values()) if values.is_floating_point()]
        finite = torch.stack([values.isfinite().all() for values in floats]).all()
        kept |= self.running(actions, noise) if self.running else {}
        return {f"env.{name}": values for name, values in actions.items()} | kept | {"finite": finite}


class Episodes(Stateful):
    """The raw returns and lengths of training episodes."""

    def __init__(self, num_envs: int) -> None:
        self.returns = np.zeros(num_envs)
        self.lengths = np.zeros(num_envs, np.int64)
        self.count = 0
        self.recent: deque[float] = deque(maxlen=100)
        self.tally = Tally()

    def add(self, step: EnvStep) -> None:
        self.returns += step.reward
        self.lengths += 1
        for copy, numbers in step.ended.items():
            self.count += 1
            self.recent.append(float(self.returns[copy]))
            self.tally.add(numbers | {"return": self.recent[-1], "length": int(self.lengths[copy])})
            self.forget(copy)

    def forget(self, copy: int) -> None:
        self.returns[copy] = self.lengths[copy] = 0

    def drain_metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call, if any did."""
        tally, self.tally = self.tally, Tally()
        return {f"train/{name}": mean for name, mean in tally.means().items()}


class Collector:
    def __init__(
        self, env: Env, policy: Policy, rollout_steps: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.env = env
        self.rollout_steps = rollout_steps
        self.obs = {leaf.name: np.stack([leaf.example] * env.num_envs) for leaf in env.observations}
        self.state = policy.first_state(env.num_envs, exploring=True)
        running = env.running.to(device) if isinstance(env, TensorEnv) else None
        self.step = Step("acting", _Act(policy, running), self.obs | self.state, rng, device)
        results = self.step.results
        self._actions = {leaf.name: results[f"env.{leaf.name}"] for leaf in env.actions}
        unkept = {"finite", *(f"next_{name}" for name in policy.explorer.state)}
        self._kept = {
            name: v for name, v in results.items() if name not in unkept and name[:4] not in ("env.", "env:")
        }
        self._fused = running is not None
        self._kept |= {name: self.state[name] for name in policy.state}

        flag = np.zeros(env.num_envs, bool)
        row = self.obs | {f"next_{name}": values for name, values in self.obs.items()} | self._kept
        row |= {"reward": flag.astype(np.float32), "terminated": flag, "truncated": flag}
        size = rollout_steps * sum(values.nbytes for values in row.values())
        if 3 * size > psutil.virtual_memory().total:
            raise InputError(
                f"One rollout would take {size / 1e9:,.1f} GB, too much for this machine. "
                "Lower agent.rollout_steps or env.num_envs."
            )
        self.chunk: Arrays = {
            name: np.stack([values]).repeat(rollout_steps, 0) for name, values in row.items()
        }
        self.filled = 0
        self.steps = 0
        self.episodes = Episodes(env.num_envs)
        self.restarted: list[int] = []

    def start(self, seeds: Sequence[int]) -> None:
        try:
            self.obs = self.env.reset(seeds)
        except Exception as error:
            raise self._failure(0, f"failed: {describe(error)}") from error

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        """The next chunk, `[time, env, ...]`, which the next call overwrites. None if stopped partway."""
        chunk, env, act, episodes = self.chunk, self.env, self.step, self.episodes
        leaves = [(name, chunk[name], chunk[f"next_{name}"]) for name in self.obs]
        kept = [(chunk[name], values) for name, values in self._kept.items()]
        carried = [(values, act.results[f"next_{name}"]) for name, values in self.state.items()]
        reward, terminated, truncated = chunk["reward"], chunk["terminated"], chunk["truncated"]
        for t in range(self.filled, self.rollout_steps):
            if stopping():
                return None
            if not act(self.obs | self.state)["finite"]:
                self._check({name: values[None] for name, values in self.obs.items()}, self.steps)
                raise RunError(f"The policy gave a NaN action at step {self.steps:,}. Try a lower agent.lr.")
            for name, before, _ in leaves:
                before[t] = self.obs[name]
            for field, values in kept:
                field[t] = values
            try:
                result = env_step(act.results) if self._fused else env.step(self._actions)
            except Exception as error:
                raise self._failure(self.steps + env.num_envs, f"failed: {describe(error)}") from error
            for name, _, after in leaves:
                after[t] = result.next_obs[name]
            reward[t], terminated[t], truncated[t] = result.reward, result.terminated, result.truncated
            for state, next_state in carried:
                state[...] = next_state
                if result.ended:
                    state[list(result.ended)] = 0
            episodes.add(result)
            # A fused env's observations lie where the next call writes.
            self.obs = {name: v.copy() for name, v in result.obs.items()} if self._fused else result.obs
            self.filled += 1
            self.steps += env.num_envs
        self.filled = 0
        seen = {name: after for name, _, after in leaves} | {"reward": reward}
        self._check(seen, self.steps - (self.rollout_steps - 1) * env.num_envs)
        if "penalty" in chunk:
            reward -= chunk["penalty"]
        return chunk

    def _check(self, fields: Arrays, first_step: int) -> None:
        """Stop the run at a value that would silently spoil learning. Fields are `[time, env, ...]`."""
        categorical = {leaf.name: leaf for leaf in self.env.observations if leaf.categorical}
        for name, values in fields.items():
            if leaf := categorical.get(name):
                wrong = (values < leaf.low) | (values > leaf.high)
            elif values.dtype.kind == "f" and not math.isfinite(values.sum(dtype=np.float64)):
                wrong = ~np.isfinite(values)
            else:
                continue
            if wrong.any():
                place = tuple(np.argwhere(wrong)[0])
                where = f"'{name}' of copy {place[1]}" + (", outside its space" if leaf else "")
                raise self._failure(
                    first_step + place[0] * self.env.num_envs, f"gave {values[place]} in {where}"
                )

    def _failure(self, step: int, what: str) -> RunError:
        return RunError(f"At step {step:,} the env {self.env.id} {what}")

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env,
            "steps": self.steps,
            "chunk": {name: values[: self.filled] for name, values in self.chunk.items()},
            "episodes": self.episodes,
            "state": self.state,
            "rng": self.step.rng,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps = saved["steps"]
        self.step.rng.bit_generator.state = saved["rng"]
        self.episodes.load_state_dict(saved["episodes"])
        self.filled = len(saved["chunk"]["reward"])
        for name, values in saved["chunk"].items():
            self.chunk[name][: self.filled] = values
        self.obs, self.restarted = self.env.restore(saved["env"])
        for name, state in self.state.items():
            state[...] = saved["state"][name]
            state[self.restarted] = 0
        for copy in self.restarted:
            self.episodes.forget(copy)
            if self.filled:
                self.chunk["truncated"][self.filled - 1, copy] = True


class Offline(Collector):
    """For an agent that learns from a dataset alone: the steps are counted, and none is taken."""

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        if stopping():
            return None
        self.steps += self.rollout_steps * self.env.num_envs
        return {}
