"""Steady training: every agent and network, 1 to 1,024 env copies, and Dict observations."""

import contextlib
import functools
from collections.abc import Iterator

import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from peers import sb3_side
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger

from rlx.app.building import Built
from rlx.app.compose import compose
from rlx.app.display import Display
from rlx.app.isolation import isolated
from rlx.app.plan import check
from rlx.engine.accelerate import accelerate
from rlx.engine.step import Step
from widths import commands
from widths.case import Case, clock, steady

_ENDLESS = "steps=1000000000 eval.every=null eval.num_envs=1 threads=1 device=cpu"
# SB3's `learn` has a cost for each call, which this many steps hide.
_LEAST_LAP = 16
# Each SB3 class, the rlx agent whose settings it takes, and those that it lacks.
_UNCLIPPED = "batch_size", "n_epochs", "clip_range"
_COUNTERPARTS = {
    "ppo": (sb3.PPO, "ppo", ()),
    "a2c": (sb3.A2C, "ppo", _UNCLIPPED),
    "vpg": (functools.partial(sb3.A2C, use_rms_prop=False), "ppo", _UNCLIPPED),
    "dqn": (sb3.DQN, "dqn", ()),
    "sac": (sb3.SAC, "sac", ()),
    "td3": (sb3.TD3, "td3", ()),
    "ddpg": (sb3.DDPG, "td3", ("policy_delay", "target_policy_noise", "target_noise_clip")),
}


@contextlib.contextmanager
def built(overrides: str) -> Iterator[Built]:
    with isolated(), Display.open("warning") as display:
        plan = check(compose(f"{_ENDLESS} {overrides}".split()).config)
        with plan.env.build() as env, Built(plan, env, display) as parts:
            yield parts


def counterpart(config: dict, **more: object) -> BaseAlgorithm:
    """SB3's algorithm with the same settings."""
    make, kind, lacks = _COUNTERPARTS[config["agent"]["_target_"]]
    config = config | {"agent": config["agent"] | {"_target_": kind}}
    env = sb3.common.env_util.make_vec_env(
        config["env"]["id"], config["env"]["num_envs"], 0, env_kwargs=config["env"]["kwargs"]
    )
    space, agent = env.observation_space, config["agent"]
    image = len(space.shape or ()) == 3
    if agent["normalize_obs"]:
        boxes = {"norm_obs": isinstance(space, spaces.Box) and not image}
        if isinstance(space, spaces.Dict):
            boxes = {"norm_obs_keys": [key for key, part in space.items() if isinstance(part, spaces.Box)]}
        env = sb3.common.vec_env.VecNormalize(env, norm_reward=agent["normalize_reward"], **boxes)
    policy, shape = sb3_side._policy(config, in_jax=False)
    policy = "CnnPolicy" if image else "MultiInputPolicy" if isinstance(space, spaces.Dict) else policy
    make = sb3_contrib.RecurrentPPO if "Lstm" in policy else make
    settings = {
        key: value for key, value in sb3_side._settings(config, env, False).items() if key not in lacks
    }
    if settings.get("batch_size") == "all":
        settings["batch_size"] = env.num_envs * agent["rollout_steps"]
    model = make(policy, env, policy_kwargs=shape, seed=0, device="cpu", **settings | more)
    model.set_logger(Logger(None, []))
    return model


def _gap(step: Step) -> float:
    """How far one compiled call is from an eager one, as a share of each tensor's size. It ends eager."""

    def outcome() -> list[torch.Tensor]:
        step.run()
        tensors = [*step.module.parameters(), *step.module.buffers(), *step.turns[0].outputs.values()]
        return [tensor.detach().double().nan_to_num(0, 0, 0) for tensor in tensors]

    compiled = step.rehearse(outcome)
    step.use_eager()
    pairs = zip(compiled, step.rehearse(outcome), strict=True)
    return max(float((ours - eager).abs().max() / (eager.abs().max() + 1e-3)) for ours, eager in pairs)


def _measure(overrides: str, has_counterpart: bool, size: int) -> dict:
    dataset = commands.dataset() if "{dataset}" in overrides else None
    with built(overrides.format(size, dataset=dataset)) as parts:
        trainer, started = parts.trainer, clock()
        compiled = accelerate(trainer.steps, "auto", lambda notice: None)
        found = {"compiled": compiled, "compiling": clock() - started}
        while trainer.at.step < trainer.learner.warmup:
            trainer.round(lambda: False)
        rows = trainer.learner.rows
        found["rlx"] = steady(lambda: trainer.round(lambda: False)) / rows
        found["gap"] = max(map(_gap, trainer.steps))
    if has_counterpart:
        model, lap = counterpart(parts.plan.as_dict()), max(rows, _LEAST_LAP)
        if trainer.learner.warmup:
            model.learn(trainer.learner.warmup)
        found["sb3"] = steady(lambda: model.learn(lap, reset_num_timesteps=False)) / lap
    return found


def _case(title: str, overrides: str, *sizes: int, sb3: bool = False) -> Case:
    return Case(title, functools.partial(_measure, overrides, sb3), sizes)


_ACROBOT, _LANDER, _TAXI = "env.id=Acrobot-v1", "env.id=LunarLander-v3", "env.id=Taxi-v4"
_HOPPER, _CAR = "env.id=Hopper-v5", "env.id=MountainCarContinuous-v0"
_REPLAY = "agent.warmup=32 memory.capacity=100000"
# SB3 skips the network for a random action, and has no double DQN.
DQN = f"agent=dqn {_REPLAY} agent.epsilon=0.05 agent.double=false"
_BATCH, _SHOWN = "agent.batch_size={}", "env.id=MountainCar-v0 dataset={dataset}"

AGENTS = {
    "ppo": _case(
        "LunarLander", f"{_LANDER} agent.rollout_steps=640 agent.epochs=4 {_BATCH}", 64, 640, sb3=True
    ),
    "a2c": _case("Acrobot", f"agent=a2c {_ACROBOT} agent.rollout_steps={{}}", 5, 50, sb3=True),
    "vpg": _case(
        "Taxi", f"agent=vpg {_TAXI} env.action_mask=null agent.rollout_steps={{}}", 200, 2000, sb3=True
    ),
    "impala": _case("Acrobot, in rollouts of 32", f"agent=impala {_ACROBOT} env.num_envs={{}}", 1, 10),
    "dqn": _case("Acrobot", f"{DQN} {_ACROBOT} {_BATCH}", 128, 1280, sb3=True),
    "apex": _case(
        "LunarLander", f"agent=apex agent.rollout_steps=160 {_REPLAY} {_LANDER} {_BATCH}", 128, 1280
    ),
    "discrete_sac": _case("Taxi, masked", f"agent=discrete_sac {_REPLAY} {_TAXI} {_BATCH}", 128, 1280),
    "sac": _case("Hopper", f"agent=sac {_REPLAY} {_HOPPER} {_BATCH}", 256, 2560, sb3=True),
    "td3": _case("MountainCarContinuous", f"agent=td3 {_REPLAY} {_CAR} {_BATCH}", 256, 2560, sb3=True),
    "ddpg": _case("Hopper", f"agent=ddpg {_REPLAY} {_HOPPER} {_BATCH}", 256, 2560, sb3=True),
    "naf": _case("Hopper", f"agent=naf {_REPLAY} {_HOPPER} {_BATCH}", 256, 2560),
    "bc": _case("MountainCar", f"agent=bc {_SHOWN} {_BATCH}", 64, 640),
    "dqfd": _case("MountainCar", f"agent=dqfd {_SHOWN} memory.capacity=100000 {_BATCH}", 128, 1280),
}

_PPO = f"{_LANDER} agent.rollout_steps=640 agent.epochs=4 {_BATCH}"
_IMAGES = "env.id=widths.envs:Image-v0 agent.rollout_steps={0} agent.batch_size={0} agent.epochs=2"
_SEQUENCES = f"{_LANDER} env.num_envs=80 agent.rollout_steps=8 agent.epochs=4 {_BATCH} network.hidden=[]"
NETWORKS = {
    "mlp": _case("LunarLander", f"{_PPO} network=mlp", 64, 640, sb3=True),
    "residual": _case("LunarLander", f"{_PPO} network=residual", 64, 640),
    "transformer": _case("LunarLander", f"{_PPO} network=transformer", 64, 640),
    "lstm": _case("LunarLander", f"{_SEQUENCES} network=lstm", 64, 640, sb3=True),
    "gru": _case("LunarLander", f"{_SEQUENCES} network=gru", 64, 640),
    "contextual": _case("LunarLander", f"{_SEQUENCES} network=contextual", 64, 640),
    "nature": _case("64x64 RGB", f"{_IMAGES} network=nature env.kwargs.side=64", 32, 320, sb3=True),
    "cnn": _case("24x24 RGB", f"{_IMAGES} network=cnn env.kwargs.side=24", 32, 320),
    "impala": _case("24x24 RGB", f"{_IMAGES} network=impala env.kwargs.side=24", 32, 320),
}

_COPIES = "env.num_envs={} agent.rollout_steps=4 agent.batch_size=all agent.epochs=4"
ENVS = {
    "ppo": _case("PPO, Acrobot, copies", f"{_ACROBOT} {_COPIES}", 1, 32, 1024, sb3=True),
    "dqn": _case("DQN, Acrobot, copies", f"{DQN} {_ACROBOT} env.num_envs={{}}", 1, 32, 1024, sb3=True),
    "dict": _case(
        "PPO, Dict keys",
        "env.id=widths.envs:Dict-v0 env.kwargs.keys={} agent.rollout_steps=128",
        3,
        30,
        sb3=True,
    ),
}
