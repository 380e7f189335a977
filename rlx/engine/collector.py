"""Running the policy in the env, a chunk at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from rlx.core.env import Env
from rlx.core.errors import InputError, RunError, describe
from rlx.core.ram import usable_ram
from rlx.core.spaces import Arrays
from rlx.core.state import restore
from rlx.engine.episodes import Endings, Episodes
from rlx.engine.inspector import Inspector
from rlx.engine.step import Step
from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise


class Act(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    @torch.no_grad()
    def forward(self, obs: Tensors, noise: Noise) -> Tensors:
        actions, kept = self.policy(obs, noise)
        # Checked here because it is free in compiled code, and no NaN may reach the env.
        floats = [values for values in (*obs.values(), *kept.values()) if values.is_floating_point()]
        finite = torch.stack([values.isfinite().all() for values in floats]).all()
        return {f"env.{name}": values for name, values in actions.items()} | kept | {"finite": finite}


class Collector:
    state: dict[str, Any]
    """The policy's, for each env copy."""

    def __init__(
        self, env: Env, policy: Policy, rollout_steps: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.env, self.inspector = env, Inspector(env)
        self.rollout_steps = rollout_steps
        self.obs = {leaf.name: np.stack([leaf.example] * env.num_envs) for leaf in env.observations}
        self.state = policy.first_state(env.num_envs, exploring=True)
        self.step, results = self._make_step(policy, rng, device)
        unkept = {"finite", *(f"next_{name}" for name in policy.explorer.state)}
        self._kept = {name: v for name, v in results.items() if name not in unkept and name[:4] != "env."}

        flag = np.zeros(env.num_envs, bool)
        row = self.obs | {f"next_{name}": values for name, values in self.obs.items()} | self._kept
        row |= {"reward": flag.astype(np.float32), "terminated": flag, "truncated": flag}
        size = rollout_steps * sum(values.nbytes for values in row.values())
        if 3 * size > usable_ram():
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

    def _make_step(
        self, policy: Policy, rng: np.random.Generator, device: torch.device
    ) -> tuple[Step, Arrays]:
        """The step, and the fields that one env step of it gives."""
        step = Step("acting", Act(policy), self.obs | self.state, rng, device)
        return step, step.results | {name: self.state[name] for name in policy.state}

    def start(self, seeds: Sequence[int]) -> None:
        try:
            self.obs = self.env.reset(seeds)
        except Exception as error:
            raise self.inspector.failure(0, f"failed: {describe(error)}") from error

    def collect(self, stopping: Callable[[], bool]) -> Arrays | None:
        """The next chunk, `[time, env, ...]`, which the next call overwrites. None if stopped partway."""
        chunk = self.chunk
        self._fill(stopping)
        if self.filled < self.rollout_steps:
            return None
        self.filled = 0
        seen = {name: chunk[f"next_{name}"] for name in self.obs} | {"reward": chunk["reward"]}
        first_step = self.steps - self.rollout_steps * self.env.num_envs
        self.inspector.check(seen, first_step + self.env.num_envs)
        if chunk["terminated"].any() or chunk["truncated"].any() or not first_step:
            self.inspector.check({name: chunk[name] for name in self.obs}, first_step)  # What resets gave.
        return chunk

    def _fill(self, stopping: Callable[[], bool]) -> None:
        chunk, env, act, first = self.chunk, self.env, self.step, self.filled
        actions = {leaf.name: act.results[f"env.{leaf.name}"] for leaf in env.actions}
        leaves = [(name, chunk[name], chunk[f"next_{name}"]) for name in self.obs]
        kept = [(chunk[name], values) for name, values in self._kept.items()]
        carried = [(values, act.results[f"next_{name}"]) for name, values in self.state.items()]
        reward, terminated, truncated = (
            np.empty(chunk["reward"].shape),
            chunk["terminated"],
            chunk["truncated"],
        )
        endings: Endings = {}
        for t in range(first, self.rollout_steps):
            if stopping():
                break
            try:
                finite = act(self.obs | self.state)["finite"]
            except (IndexError, RuntimeError):  # An embedding meets an unknown category before we do.
                self._check_acted_on(self.obs)
                raise
            if not finite:
                raise self._not_finite(self.obs)
            for name, before, _ in leaves:
                before[t] = self.obs[name]
            for field, values in kept:
                field[t] = values
            try:
                result = env.step(actions)
            except Exception as error:
                raise self.inspector.failure(
                    self.steps + env.num_envs, f"failed: {describe(error)}"
                ) from error
            for name, _, after in leaves:
                after[t] = result.next_obs[name]
            reward[t], terminated[t], truncated[t] = result.reward, result.terminated, result.truncated
            for state, next_state in carried:
                state[...] = next_state
                if result.ended:
                    state[list(result.ended)] = 0
            if result.ended:
                endings[t - first] = dict(result.ended)
            self.obs = result.obs
            self.filled += 1
            self.steps += env.num_envs
        chunk["reward"][first : self.filled] = reward[first : self.filled]
        self.episodes.add(reward[first : self.filled], endings)

    def _check_acted_on(self, obs: Arrays) -> None:
        self.inspector.check({name: values[None] for name, values in obs.items()}, self.steps)

    def _not_finite(self, obs: Arrays) -> RunError:
        self._check_acted_on(obs)
        return RunError(f"The policy gave a NaN action at step {self.steps:,}. Try a lower agent.lr.")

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
            restore(state, saved["state"][name])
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
