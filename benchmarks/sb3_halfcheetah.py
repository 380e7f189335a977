"""Train Stable-Baselines3 with the settings of `ppo_halfcheetah`, and print its score on 100 episodes.

python benchmarks/sb3_halfcheetah.py SEED
"""

import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize


def main(seed: int) -> None:
    torch.set_num_threads(1)
    env = VecNormalize(make_vec_env("HalfCheetah-v5", 8, seed), gamma=0.98)
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=lambda left: 3e-4 * max(left, 0),
        n_steps=256,
        batch_size=256,
        n_epochs=10,
        gamma=0.98,
        gae_lambda=0.92,
        policy_kwargs={"net_arch": [64, 64], "activation_fn": torch.nn.ReLU, "log_std_init": -1.5},
        seed=seed,
        device="cpu",
    ).learn(1_000_000)
    trial = VecNormalize(make_vec_env("HalfCheetah-v5", 20, 1_000_000), training=False, norm_reward=False)
    trial.obs_rms = env.obs_rms
    print(evaluate_policy(model, trial, 100)[0])


if __name__ == "__main__":
    main(int(sys.argv[1]))
