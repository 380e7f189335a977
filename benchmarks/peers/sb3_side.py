"""Stable-Baselines3, sb3-contrib and SBX, which share an interface, with the settings of an rlx config."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
    sync_envs_normalization,
)

from peers.job import Job, scheduled

# SB3's name for each of rlx's settings.
_SHARED = {"gamma": "gamma", "batch_size": "batch_size"}
_REPLAYING = _SHARED | {
    "train_freq": "rollout_steps",
    "gradient_steps": "updates",
    "learning_starts": "warmup",
    "n_steps": "n_step",
    "tau": "tau",
}
_NAMES = {
    "ppo": _SHARED
    | {
        "n_steps": "rollout_steps",
        "n_epochs": "epochs",
        "gae_lambda": "gae_lambda",
        "vf_coef": "value_coef",
        "ent_coef": "entropy_coef",
        "normalize_advantage": "normalize_advantage",
        "max_grad_norm": "max_grad_norm",
    },
    "dqn": _REPLAYING | {"target_update_interval": "target_every", "exploration_initial_eps": "epsilon"},
    "sac": _REPLAYING,
    "td3": _REPLAYING
    | {
        "policy_delay": "policy_delay",
        "target_policy_noise": "target_noise",
        "target_noise_clip": "target_noise_clip",
    },
}


def _atari(config: dict, copies: int, seed: int) -> VecEnv:
    import ale_py

    gym.register_envs(ale_py)
    env = config["env"]
    wrapper = {
        "noop_max": env["noop_max"],
        "frame_skip": env["action_repeat"],
        "screen_size": env["size"][0],
        "terminal_on_life_loss": False,
        "clip_reward": bool(config["agent"].get("clip_reward")),
    }
    games = make_atari_env(env["id"], copies, seed, wrapper_kwargs=wrapper, env_kwargs={"frameskip": 1})
    return VecTransposeImage(VecFrameStack(games, env["frame_stack"]))


def _selecting(env: gym.Env, kept: list[int]) -> gym.Env:
    space = gym.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[kept], space)


def make_env(config: dict, copies: int, seed: int, training: bool) -> VecEnv:
    env, agent = config["env"], config["agent"]
    if env["_target_"] == "atari":
        return _atari(config, copies, seed)
    wrapper = {}
    if env["preprocess"]:
        (step,) = env["preprocess"]["obs"]
        wrapper = {"wrapper_class": _selecting, "wrapper_kwargs": {"kept": step["select"]}}
    made = make_vec_env(env["id"], copies, seed, **wrapper)
    if agent["normalize_obs"] or agent["normalize_reward"]:
        return VecNormalize(
            made, training, agent["normalize_obs"], agent["normalize_reward"], gamma=agent["gamma"]
        )
    return made


def _settings(config: dict, env: VecEnv, in_jax: bool) -> dict[str, Any]:
    agent, kind = config["agent"], config["agent"]["_target_"]
    settings = {theirs: agent[ours] for theirs, ours in _NAMES[kind].items()}
    settings["learning_rate"] = scheduled(agent, "lr")
    if kind == "ppo":
        settings["clip_range"] = scheduled(agent, "clip")
    else:
        settings["buffer_size"] = config["memory"]["capacity"]
    if kind == "dqn":
        if agent["double"]:
            raise ValueError("SB3 has no double DQN: set agent.double=false")
        epsilon = agent["schedules"]["epsilon"]
        settings |= {"exploration_final_eps": epsilon["to"], "exploration_fraction": epsilon["over"]}
        settings |= {} if in_jax else {"max_grad_norm": agent["max_grad_norm"]}  # SBX does not clip.
    if kind == "td3":
        zeros = np.zeros(env.action_space.shape)
        settings["action_noise"] = NormalActionNoise(zeros, zeros + agent["noise"])
    return settings


def _policy(config: dict, in_jax: bool) -> tuple[str, dict[str, Any]]:
    network, activation = config["network"], config["network"]["activation"]
    if in_jax:
        function = getattr(importlib.import_module("flax.linen"), activation)
    else:
        function = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[activation]
    shape = {"net_arch": network["hidden"], "activation_fn": function}
    if network.get("recurrent"):
        shared = {"shared_lstm": True, "enable_critic_lstm": False}
        return "MlpLstmPolicy", shape | shared | {"lstm_hidden_size": network["recurrent_width"]}
    return "CnnPolicy" if config["env"]["_target_"] == "atari" else "MlpPolicy", shape


class _Laps(BaseCallback):
    def __init__(self, on_lap: Callable[[int], None]) -> None:
        super().__init__()
        self.on_lap = on_lap

    def _on_rollout_start(self) -> None:
        self.on_lap(self.model.num_timesteps)

    _on_training_end = _on_rollout_start

    def _on_step(self) -> bool:
        return True


class Side:
    def __init__(self, job: Job, seed: int) -> None:
        self.config = config = job.config
        self.in_jax = job.side == "sbx"
        torch.set_num_threads(1 if self.in_jax else len(job.cores))
        library, name = "sbx" if self.in_jax else "stable_baselines3", config["agent"]["_target_"].upper()
        if config["network"].get("recurrent"):
            library, name = "sb3_contrib", "RecurrentPPO"
        env = make_env(config, config["env"]["num_envs"], seed, training=True)
        policy, shape = _policy(config, self.in_jax)
        self.model = getattr(importlib.import_module(library), name)(
            policy,
            env,
            policy_kwargs=shape,
            seed=seed,
            device="cuda" if config["device"] == "cuda" else "cpu",
            **_settings(config, env, self.in_jax),
        )
        self._eval_env: VecEnv | None = None

    def train(self, on_lap: Callable[[int], None] | None) -> None:
        self.model.learn(int(self.config["steps"]), on_lap and _Laps(on_lap))

    def _optimizers(self) -> list[Any]:
        """torch's optimisers, or flax's training states. The critic's is first."""
        model, policy = self.model, self.model.policy
        if self.in_jax:
            found = [getattr(policy, f"{name}_state", None) for name in ("qf", "vf", "actor")]
            found.append(getattr(model, "ent_coef_state", None))
        elif hasattr(policy, "critic") and hasattr(policy, "actor"):
            found = [policy.critic.optimizer, policy.actor.optimizer]
            found.append(getattr(model, "ent_coef_optimizer", None))
        else:
            found = [policy.optimizer]
        return [each for each in found if each is not None]

    def facts(self) -> dict:
        if self.in_jax:
            trained = importlib.import_module("jax").tree.leaves([each.params for each in self._optimizers()])
        else:
            trained = [weights for each in self._optimizers() for weights in each.param_groups[0]["params"]]
        return {
            "parameters": sum(int(np.prod(weights.shape)) for weights in trained),
            "batch": self.model.batch_size,
            "envs": self.model.n_envs,
            "observation": self.model.observation_space.shape,
        }

    def updates(self) -> int:
        critic = self._optimizers()[0]
        return int(critic.step if self.in_jax else next(iter(critic.state.values()))["step"])

    def score(self) -> float:
        wanted = self.config["eval"]
        if self._eval_env is None:
            copies = min(wanted["episodes"], wanted["num_envs"])
            self._eval_env = make_env(self.config, copies, wanted["seed"], training=False)
        if isinstance(self._eval_env, VecNormalize):
            sync_envs_normalization(self.model.env, self._eval_env)
        self._eval_env.seed(wanted["seed"])  # As in rlx, each evaluation plays the same episodes.
        return float(evaluate_policy(self.model, self._eval_env, wanted["episodes"])[0])
