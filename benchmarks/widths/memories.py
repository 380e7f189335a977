"""Memories alone: storing a step and drawing a batch, or storing a rollout and one pass over it."""

import functools

import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer

from widths import commands
from widths.case import Case, steady
from widths.training import DQN, built, counterpart

_COPIES, _BATCH = 8, 256


def _sb3_replay(config: dict, rows: int) -> float:
    hindsight = (
        {"replay_buffer_class": HerReplayBuffer} if config["memory"]["_target_"] == "hindsight" else {}
    )
    model = counterpart(config, **hindsight)
    obs, buffer, steps = model.env.reset(), model.replay_buffer, iter(range(1, 10**9))
    zeros, infos = np.zeros(_COPIES), [{}] * _COPIES

    def add() -> None:
        buffer.add(obs, obs, zeros, zeros, zeros + (next(steps) % 100 == 0), infos)

    for _ in range(rows // _COPIES):
        add()
    return steady(lambda: (add(), buffer.sample(_BATCH)))


def _replay(overrides: str, has_counterpart: bool, rows: int) -> dict:
    dataset = commands.dataset() if "{dataset}" in overrides else None
    sizes = f"env.num_envs={_COPIES} agent.rollout_steps=1 agent.batch_size={_BATCH} memory.capacity={rows}"
    with built(f"{DQN} agent.n_step=1 {sizes} {overrides.format(dataset=dataset)}") as parts:
        collector, memory = parts.trainer.collector, parts.trainer.learner.memory
        chunks = [
            {name: v.copy() for name, v in collector.collect(lambda: False).items()} for _ in range(100)
        ]
        steps, errors = iter(range(10**9)), np.random.default_rng(0).random(_BATCH)

        def add() -> None:
            memory.add(chunks[next(steps) % len(chunks)])

        def use() -> None:
            add()
            if "weight" in next(memory.batches(1)):
                memory.prioritize(errors)

        for _ in range(rows // _COPIES):
            add()
        found = {"rlx": steady(use)}
    return found | ({"sb3": _sb3_replay(parts.plan.as_dict(), rows)} if has_counterpart else {})


def _rollout(overrides: str, rows: int) -> dict:
    with built(f"{overrides} env.num_envs={_COPIES} agent.rollout_steps={rows // _COPIES}") as parts:
        learner = parts.trainer.learner
        chunk, size = learner.prepare(parts.trainer.collector.chunk), learner.batch_size
        read = chunk.keys() - {"next_obs", "reward", "terminated", "truncated"}  # As PPO's update does.

        def use() -> None:
            learner.memory.add(chunk)
            for batch in learner.memory.batches(rows // size):
                for name in read:
                    batch[name]

        found = {"rlx": steady(use)}
    model = counterpart(parts.plan.as_dict())
    buffer, obs = model.rollout_buffer, model.env.reset()
    zeros, values = np.zeros(_COPIES), torch.zeros(_COPIES)

    def use_theirs() -> None:
        buffer.reset()
        while not buffer.full:
            buffer.add(obs, zeros, zeros, zeros, values, values)
        for _ in buffer.get(size):
            pass

    return found | {"sb3": steady(use_theirs)}


def _case(title: str, overrides: str, rows: int = 10_000, sb3: bool = False) -> Case:
    return Case(title, functools.partial(_replay, overrides, sb3), (rows, 10 * rows))


_LANDER, _IMAGES = "env.id=LunarLander-v3", "env.id=widths.envs:Image-v0 env.kwargs.side=64"
CASES = {
    "rollout": Case("LunarLander, a pass", functools.partial(_rollout, _LANDER), (2048, 20480)),
    "rollout_images": Case("64x64 RGB, a pass", functools.partial(_rollout, _IMAGES), (512, 5120)),
    "replay": _case("LunarLander", _LANDER, sb3=True),
    "replay_n_step": _case("LunarLander, 3 steps", f"{_LANDER} agent.n_step=3", sb3=True),
    "replay_dict": _case("30 Dict keys", "env.id=widths.envs:Dict-v0 env.kwargs.keys=30", sb3=True),
    "replay_images": _case("64x64 RGB", _IMAGES, 1000, sb3=True),
    "prioritized": _case("LunarLander", f"{_LANDER} memory=prioritized"),
    "hindsight": _case("a goal env", "env.id=widths.envs:Goals-v0 memory=hindsight", sb3=True),
    "demonstrations": _case("MountainCar", "env.id=MountainCar-v0 memory=demonstrations dataset={dataset}"),
}
