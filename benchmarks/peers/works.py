"""What is timed. A work is a list of rlx overrides, and each peer takes its settings from their result."""

import functools
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import yaml

RLX = [sys.executable, "-m", "rlx"]


@dataclass(frozen=True)
class Work:
    title: str
    overrides: str
    peers: tuple[str, ...]
    lap: int
    """Steps between looks at the clock: whole rounds, and enough of them that looking costs nothing."""
    reference: float | None = None


_BOTH = "sb3", "sbx"
WORKS = {
    "ppo_cartpole": Work("PPO, CartPole", "experiment=ppo_cartpole", _BOTH, 1024, 495),
    "ppo_halfcheetah": Work(
        "PPO, SB3's defaults, HalfCheetah",
        "agent=ppo env=mujoco agent.normalize_obs=false agent.normalize_reward=false",
        _BOTH,
        2048,
    ),
    "dqn_cartpole": Work("DQN, CartPole", "experiment=dqn_cartpole", _BOTH, 768, 475),
    "sac_pendulum": Work("SAC, Pendulum", "experiment=sac_pendulum", _BOTH, 32, -165),
    "td3_pendulum": Work("TD3, 64x64, Pendulum", "experiment=td3_pendulum", _BOTH, 128, -165),
    "td3_wide": Work("TD3, 256x256, Pendulum", "agent=td3 env.id=Pendulum-v1 steps=20000", _BOTH, 32, -165),
    # sb3-contrib cannot share a dense layer between actor and critic, and it learns through a copy's whole
    # rollout. So there is no dense layer, and a rollout is as long as one of rlx's sequences.
    "ppo_lstm": Work(
        "PPO with an LSTM, CartPole",
        "experiment=ppo_cartpole_novel network.hidden=[] env.num_envs=32 agent.rollout_steps=8 "
        "memory.sequence=8",
        ("sb3",),
        1024,
        475,
    ),
    "ppo_pong": Work("PPO, Pong", "experiment=ppo_pong", ("sb3",), 1024),
    "dqn_pong": Work("DQN, Pong", "experiment=dqn_pong agent.double=false agent.n_step=1", ("sb3",), 64),
    "ppo_tensor": Work(
        "PPO, CartPole as tensors", "experiment=ppo_cartpole env=tensor_cartpole", ("rejax",), 4096, 495
    ),
    "sac_tensor": Work(
        "SAC, Pendulum as tensors", "experiment=sac_pendulum env=tensor_pendulum", ("rejax",), 32, -165
    ),
}


@functools.cache
def resolved(*overrides: str) -> dict:
    """The config that rlx would train with."""
    command = [*RLX, "train", *overrides, "--cfg", "job", "--resolve"]
    with tempfile.TemporaryDirectory() as folder:
        return yaml.safe_load(subprocess.check_output(command, cwd=folder))


def endless(config: dict) -> list[str]:
    """Overrides for a run that is soon as it would be late in its budget, and then goes on."""
    overrides, agent = ["steps=1000000000", "eval.every=null", "eval.num_envs=1"], config["agent"]
    if "warmup" in agent:
        capacity = min(config["memory"]["capacity"], int(config["steps"]))
        overrides += [f"agent.warmup={min(agent['warmup'], 256)}", f"memory.capacity={capacity}"]
    if "epsilon" in agent["schedules"]:  # SB3 skips the network for a random action.
        overrides.append(f"agent.epsilon={agent['schedules']['epsilon']['to']}")
    return overrides
