"""Train Stable-Baselines3 with the settings of an rlx preset, and print its steady steps/s.

python benchmarks/sb3_train.py PRESET STEPS THREADS [SEED]
"""

import sys
import time

import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

WARM_SHARE = 0.2


def make(preset: str, seed: int) -> BaseAlgorithm:
    shared = {"policy": "MlpPolicy", "seed": seed, "device": "cpu"}
    if preset == "ppo_cartpole":
        return PPO(
            env=make_vec_env("CartPole-v1", 8, seed),
            n_steps=32,
            batch_size=256,
            n_epochs=20,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=lambda left: 1e-3 * max(left, 0),
            clip_range=lambda left: 0.2 * max(left, 0),
            **shared,
        )
    if preset == "dqn_cartpole":
        return DQN(
            env="CartPole-v1",
            learning_rate=2.3e-3,
            batch_size=64,
            buffer_size=100_000,
            learning_starts=1000,
            train_freq=256,
            gradient_steps=128,
            target_update_interval=10,
            exploration_fraction=0.16,
            exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]},
            **shared,
        )
    return SAC(env="Pendulum-v1", learning_rate=1e-3, **shared)


class Clock(BaseCallback):
    """Notes the first start of a rollout after the warm-up share of the run."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.start: tuple[int, float] | None = None

    def _on_rollout_start(self) -> None:
        if self.start is None and self.model.num_timesteps >= WARM_SHARE * self.steps:
            self.start = self.model.num_timesteps, time.perf_counter()

    def _on_step(self) -> bool:
        return True


def main(preset: str, steps: str, threads: str, seed: str = "0") -> None:
    torch.set_num_threads(int(threads))
    clock = Clock(int(steps))
    model = make(preset, int(seed)).learn(int(steps), clock)
    assert clock.start is not None
    print((model.num_timesteps - clock.start[0]) / (time.perf_counter() - clock.start[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
