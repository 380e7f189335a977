"""Putting plugins together into an agent and a trainer. All of a run's randomness starts here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from rlx.core import registry
from rlx.core.env import Env, ImageLayout
from rlx.core.errors import InputError
from rlx.core.memory import MemorySpec
from rlx.core.ram import usable_ram
from rlx.core.spaces import Arrays, Layout
from rlx.core.state import GlobalRandom
from rlx.engine import delegate
from rlx.engine.collector import Offline
from rlx.engine.config import LoopConfig
from rlx.engine.fleet import Actors, Fleet, FleetTrainer
from rlx.engine.learner import Learner
from rlx.engine.loop import Trainer
from rlx.engine.player import Player
from rlx.engine.pretraining import Cloning, Pretraining, as_chunk
from rlx.engine.rolling import collector_class
from rlx.nn.agent import Agent, Task
from rlx.nn.inputs import Inputs
from rlx.nn.self_taught import Blueprint, SelfTaught


class Spaces(NamedTuple):
    """All that an agent needs of an env. Unlike one, it pickles."""

    observations: Layout
    actions: Layout


def make_agent(
    agent: registry.Choice,
    network: registry.Choice,
    env: Env | Spaces,
    layouts: Mapping[str, ImageLayout],
    seed: int,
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
    task = Task(inputs, env.actions, network.build)
    more = [Blueprint(env.observations, layouts, network)] if issubclass(agent.cls, SelfTaught) else []
    made = agent.cls(agent.config, task, *more).eval()
    if {name for layer in task.recurrent for name in layer.names} - made.policy.state.keys():
        mend = (
            "Set agent.share_network=true"
            if hasattr(agent.config, "share_network")
            else "Use ppo, a2c or dqn"
        )
        raise InputError(
            f"network={network.target} is recurrent, and agent={agent.target} has a copy of it outside its "
            f"policy, which would get no state as the agent acts. {mend}, or a feed-forward network."
        )
    return made


def update_work(agent: Agent, env: Env, copies: int) -> float:
    """Roughly the multiply-adds of a forward pass over one batch, which decide the device and threads."""
    layers = [m for m in agent.policy.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)]
    work = 0

    def count(layer: Any, _: Any, output: torch.Tensor) -> None:
        nonlocal work
        work += output.numel() * layer.weight[0].numel()

    hooks = [layer.register_forward_hook(count) for layer in layers]
    Player(agent.policy, 1).act({leaf.name: leaf.example[None] for leaf in env.observations})
    for hook in hooks:
        hook.remove()
    return work * agent.config.plan(copies * agent.config.rollout_steps)[0]


def _check_wiring(config: LoopConfig, agent: Agent, memory: registry.Choice, has_dataset: bool) -> None:
    replays, demonstrates = agent.config.replays, memory.cls.demonstrates
    if memory.cls.replays != replays:
        fitting = [name for name, (cls, _) in registry.available("memory").items() if cls.replays == replays]
        kind = "replays old experience" if replays else "learns from its latest rollout alone"
        raise InputError(
            f"memory={memory.target} does not suit this agent, which {kind}. Use: {', '.join(fitting)}."
        )
    if demonstrates and not has_dataset:
        raise InputError(
            f"memory={memory.target} draws from a dataset. Give dataset=FOLDER; `rlx record` makes one."
        )
    if config.pretrain.updates and not has_dataset:
        raise InputError("pretrain.updates needs something to learn from: set dataset.")
    if has_dataset and not (demonstrates or config.pretrain.updates):
        raise InputError(
            "Nothing would read the dataset. Set pretrain.updates, or use memory=demonstrations, "
            "agent=dqfd or agent=bc."
        )
    if config.pretrain.updates and not agent.objectives():
        raise InputError(
            "This agent learns nothing, so it cannot pretrain. Drop dataset and pretrain.updates."
        )
    offline = replays and agent.config.offline
    if offline and not (demonstrates and config.steps):
        raise InputError(
            "agent.offline=true takes no env steps. It needs memory=dataset, and a budget of `steps`."
        )
    if offline and agent.config.normalize_reward:
        raise InputError(
            "agent.normalize_reward measures env steps, and agent.offline=true takes none. Drop it."
        )


def _check_actors(agent: Agent) -> None:
    if isinstance(agent, SelfTaught):
        raise InputError(
            "This agent does its own collecting, so it can have no actors. Use source=local, with "
            "env.workers to step a slow env in subprocesses."
        )
    if agent.config.replays and agent.config.offline:
        raise InputError("agent.offline=true takes no env steps, so it needs no actors. Use source=local.")


def _attach(learner: Learner, memory: registry.Choice, spec: MemorySpec, *rngs: np.random.Generator) -> None:
    batch_bytes = spec.batch_size * sum(values[0, 0].nbytes + 1024 for values in spec.chunk.values())
    if batch_bytes > usable_ram():
        raise InputError(
            f"agent.batch_size={spec.batch_size} does not fit in this machine's memory. Lower it."
        )
    # The update is traced on a batch from a throwaway memory, so it fits whatever fields a plugin gives.
    few = spec.demonstrations and {name: values[:64] for name, values in spec.demonstrations.items()}
    trial = memory.build(
        replace(spec, total_steps=learner.rows, demonstrations=few), np.random.default_rng(0)
    )
    trial.add(spec.chunk)
    learner.attach(memory.build(spec, rngs[0]), next(trial.batches(1)), rngs[1])


def make_trainer(
    config: LoopConfig,
    agent: Agent,
    memory: registry.Choice,
    env: Env,
    eval_env: Env,
    device: torch.device,
    dataset: Arrays | None = None,
    actors: Actors | None = None,
    make_learner: Callable[..., Learner] = Learner,
) -> Trainer:
    if actors:
        _check_actors(agent)
    if isinstance(agent, SelfTaught):
        return delegate.make_trainer(config, agent, memory, env, eval_env, device, dataset)
    if dataset is None and (memory.cls.demonstrates or config.pretrain.updates):
        dataset = env.demonstrations()
    _check_wiring(config, agent, memory, dataset is not None)
    acting, drawing, learning, seeding, cloning = np.random.default_rng(config.seed).spawn(5)
    agent.to(device)
    copies = env.num_envs * (actors.source.config.actors if actors else 1)
    learner = make_learner(agent, copies, device, config.precision)
    kind = Offline if agent.config.replays and agent.config.offline else collector_class(env)
    collector: Any = kind(env, agent.policy, agent.config.rollout_steps, acting, device)
    if actors:
        collector = Fleet(actors, collector, learner, config.seed)
    trainer = (FleetTrainer if actors else Trainer)(config, collector, learner, eval_env)

    chunk = learner.prepare(collector.chunk, observe=False)
    spec = MemorySpec(chunk, learner.batch_size, learner.n_step, config.steps, env.stacked, env.judge)
    if dataset is not None:
        agent.task.inputs.observe(
            {name: torch.as_tensor(dataset[name], device=device) for name in agent.task.inputs.features}
        )
        shown = as_chunk(dataset, agent, collector.chunk)
    if memory.cls.demonstrates:
        spec = replace(spec, demonstrations=learner.prepare(shown, observe=False))
    _attach(learner, memory, spec, drawing, learning)
    if config.pretrain.updates:
        if not memory.cls.demonstrates:
            learner = Learner(Cloning(agent), copies, device, config.precision)
            learner.name = "cloning"
            alone = registry.lookup("memory", "demonstrations").Config(capacity=1, share=1.0)
            spec = replace(spec, chunk=collector.chunk, demonstrations=shown)
            _attach(learner, registry.Choice("memory", "demonstrations", alone), spec, *cloning.spawn(2))
        trainer.pretraining = Pretraining(agent, learner, config.pretrain.updates)

    GlobalRandom.seed(config.seed)
    collector.start(seeding.integers(2**30, 2**31, copies).tolist())
    return trainer
