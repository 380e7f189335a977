"""The facts about a built run that both the tables and the flowchart show."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from rlx.app.describe.layers import Flow, Layer
from rlx.app.training import Training
from rlx.core.registry import KINDS
from rlx.core.spaces import Leaf
from rlx.engine.evaluation import evaluate, final_seeds


@dataclass(frozen=True)
class Survey:
    components: list[tuple[str, str, str]]
    """Each plugin's kind, name and class."""
    env: str
    observations: dict[str, str]
    actions: dict[str, str]
    layers: list[Layer]
    action_sources: set[str]
    parameters: int
    trained: int
    sizes: dict[str, int]
    """Bytes of memory, by what takes them."""
    disk: int


def shape_text(shape: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def bytes_text(size: float) -> str:
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next((f"{size / scale:,.1f} {unit}" for unit, scale in units if size >= scale), f"{size} B")


def _leaf_text(leaf: Leaf) -> str:
    return f"{leaf.kind} {shape_text(leaf.shape)} {leaf.dtype}, {leaf.low.min():g} to {leaf.high.max():g}"


def survey(training: Training) -> Survey:
    plan, env, trainer = training.plan, training.env, training.trainer
    agent = trainer.agent
    flow = Flow(agent, agent.policy, [leaf.name for leaf in env.observations])
    with flow.watching():
        evaluate(agent.policy, training.eval_env, final_seeds(plan.run.eval)[:1], max_steps=1)
        for step in trainer.steps:  # Critics and targets run only in the update.
            step.rehearse(step.run)

    def size(tensors: Iterable[torch.Tensor]) -> int:
        return sum({each.data_ptr(): each.nbytes for each in tensors}.values())

    trained = [each for each in agent.parameters() if each.requires_grad]
    sizes = {
        "weights and normalisers": size(agent.state_dict().values()),
        "gradients and optimiser, at most": 3 * size(trained),
        "one rollout": sum(values.nbytes for values in getattr(trainer.collector, "chunk", {}).values()),
        "the memory, when full": trainer.learner.memory.full_bytes(),
    }
    choices = [*(getattr(plan, kind) for kind in KINDS), *plan.callbacks.values()]
    limit = f", episodes of up to {env.time_limit:,} steps" if env.time_limit else ""
    return Survey(
        components=[
            (each.kind, each.target, f"{each.cls.__module__}.{each.cls.__name__}") for each in choices
        ],
        env=f"{env.id}: {env.num_envs} {'copy' if env.num_envs == 1 else 'copies'}{limit}",
        observations={leaf.name: _leaf_text(leaf) for leaf in env.observations},
        actions={leaf.name: _leaf_text(leaf) for leaf in env.actions},
        layers=flow.layers(),
        action_sources=flow.action_sources,
        parameters=sum(each.numel() for each in agent.parameters()),
        trained=sum(each.numel() for each in trained),
        sizes={name: count for name, count in sizes.items() if count},
        disk=training.disk_bytes(),
    )
