"""Putting plugins together into an agent and a trainer. All of a run's randomness starts here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil
import torch

from rlx.core import registry
from rlx.core.env import Env, ImageLayout
from rlx.core.errors import InputError
from rlx.core.memory import MemorySpec
from rlx.core.spaces import Arrays
from rlx.core.state import GlobalRandom
from rlx.engine import delegate
from rlx.engine.collector import Collector
from rlx.engine.config import LoopConfig
from rlx.engine.learner import Learner
from rlx.engine.loop import Trainer
from rlx.nn.agent import Agent, Task
from rlx.nn.inputs import Inputs
from rlx.nn.self_taught import Blueprint, SelfTaught


def make_agent(
    agent: registry.Choice, network: registry.Choice, env: Env, layouts: Mapping[str, ImageLayout], seed: int
) -> Agent:
    if objection := agent.cls.objection(env.actions):
        able = [
            name for name, (cls, _) in registry.available("agent").items() if not cls.objection(env.actions)
        ]
        raise InputError(
            f"agent={agent.target} cannot act in {env.actions.space}: {objection}. "
            f"Agents that can: {', '.join(able)}."
        )
    torch.manual_seed(seed)
    inputs = Inputs(env.observations, layouts, agent.config.normalize_obs)
    more = [Blueprint(env.observations, layouts, network)] if issubclass(agent.cls, SelfTaught) else []
    return agent.cls(agent.config, Task(inputs, env.actions, network.build), *more).eval()


def update_work(agent: Agent, env: Env) -> float:
    """Roughly the multiply-adds of a forward pass over one batch, which decide the device and threads."""
    layers = [m for m in agent.policy.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)]
    work = 0

    def count(layer: Any, _: Any, output: torch.Tensor) -> None:
        nonlocal work
        work += output.numel() * layer.weight[0].numel()

    hooks = [layer.register_forward_hook(count) for layer in layers]
    with torch.no_grad():
        agent.policy({leaf.name: torch.tensor(leaf.example[None]) for leaf in env.observations})
    for hook in hooks:
        hook.remove()
    return work * agent.config.plan(env.num_envs * agent.config.rollout_steps)[0]


def make_trainer(
    config: LoopConfig,
    agent: Agent,
    memory: registry.Choice,
    env: Env,
    eval_env: Env,
    device: torch.device,
    dataset: Arrays | None = None,
) -> Trainer:
    if isinstance(agent, SelfTaught):
        return delegate.make_trainer(config, agent, memory, env, eval_env, device, dataset)
    if memory.cls.replays != agent.config.replays:
        fitting = [
            name
            for name, (cls, _) in registry.available("memory").items()
            if cls.replays != memory.cls.replays
        ]
        kind = "replays old experience" if agent.config.replays else "learns from its latest rollout alone"
        raise InputError(
            f"memory={memory.target} does not suit this agent, which {kind}. Use: {', '.join(fitting)}."
        )
    acting, drawing, learning, seeding = np.random.default_rng(config.seed).spawn(4)
    agent.to(device)
    learner = Learner(agent, env.num_envs, device, config.precision)
    collector = Collector(env, agent.policy, agent.config.rollout_steps, acting, device)

    chunk = learner.prepare(collector.chunk, observe=False)
    rows = chunk["reward"].size
    batch_bytes = learner.batch_size * sum(values[0, 0].nbytes + 1024 for values in chunk.values())
    if batch_bytes > psutil.virtual_memory().total:
        raise InputError(
            f"agent.batch_size={learner.batch_size} does not fit in this machine's memory. Lower it."
        )

    def make_memory(total_steps: int | None, rng: np.random.Generator) -> Any:
        return memory.build(MemorySpec(chunk, learner.batch_size, learner.n_step, total_steps), rng)

    # The update is traced on a batch from a throwaway memory, so it fits whatever fields a plugin gives.
    trial = make_memory(rows, np.random.default_rng(0))
    trial.add(chunk)
    learner.attach(make_memory(config.steps, drawing), next(trial.batches(1)), learning)

    GlobalRandom.seed(config.seed)
    collector.start(seeding.integers(2**30, 2**31, env.num_envs).tolist())
    return Trainer(config, collector, learner, eval_env)
