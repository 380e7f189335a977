"""Rejax, on gymnax's envs, with the settings of an rlx config."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import rejax
from rejax.evaluate import evaluate

from peers.job import Job, scheduled

_ENVS = {"cartpole": "CartPole-v1", "pendulum": "Pendulum-v1"}


def _algorithm(config: dict) -> Any:
    agent, network, envs = config["agent"], config["network"], config["env"]["num_envs"]
    (env,) = (name for word, name in _ENVS.items() if word in config["env"]["id"].lower())
    shared = {
        "env": env,
        "num_envs": envs,
        "gamma": agent["gamma"],
        "max_grad_norm": agent["max_grad_norm"] or math.inf,
        "normalize_observations": agent["normalize_obs"],
        "normalize_rewards": agent["normalize_reward"],
    }
    if agent["_target_"] == "sac":
        return rejax.SAC.create(
            agent_kwargs={"activation": network["activation"]},
            hidden_layer_sizes=network["hidden"],
            learning_rate=agent["lr"],
            batch_size=agent["batch_size"],
            num_epochs=agent["updates"],
            buffer_size=min(config["memory"]["capacity"], int(config["steps"])),
            fill_buffer=agent["warmup"],
            polyak=1 - agent["tau"],
            **shared,
        )
    updates = config["steps"] * agent["epochs"] / agent["batch_size"]
    return rejax.PPO.create(
        agent_kwargs={"activation": network["activation"], "hidden_layer_sizes": network["hidden"]},
        learning_rate=lambda done: scheduled(agent, "lr")(1 - done / updates),
        num_steps=agent["rollout_steps"],
        num_minibatches=envs * agent["rollout_steps"] // agent["batch_size"],
        num_epochs=agent["epochs"],
        gae_lambda=agent["gae_lambda"],
        vf_coef=agent["value_coef"],
        ent_coef=agent["entropy_coef"],
        **shared,
    )


class Side:
    def __init__(self, job: Job, seed: int) -> None:
        self.config, self.lap, self.steps = job.config, job.lap, int(job.config["steps"])
        self.algorithm = _algorithm(job.config)
        self.on_policy = isinstance(self.algorithm, rejax.PPO)
        state = self.algorithm.init_state(jax.random.PRNGKey(seed))
        # With a type and a buffer for each leaf, the loop is compiled once and works in place.
        self.state = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.asarray(leaf).dtype), state)
        self._train_to = jax.jit(self._loop, donate_argnums=0)
        self._score = jax.jit(self._play)

    def _round(self, state: Any) -> Any:
        algorithm = self.algorithm
        if self.on_policy:
            clip = scheduled(self.config["agent"], "clip")(1 - state.global_step / self.steps)
            algorithm = algorithm.replace(clip_eps=clip)
        return algorithm.train_iteration(state)

    def _loop(self, state: Any, step: int) -> Any:
        """The loop of Rejax's own `train`, which cannot stop on the way."""
        return jax.lax.while_loop(lambda state: state.global_step < step, self._round, state)

    def train(self, on_lap: Callable[[int], None] | None) -> None:
        lap = self.lap if on_lap else self.steps
        for step in range(lap, self.steps + lap, lap):
            self.state = jax.block_until_ready(self._train_to(self.state, min(step, self.steps)))
            if on_lap:
                on_lap(int(self.state.global_step))

    def facts(self) -> dict:
        algorithm = self.algorithm
        names = ("actor_ts", "critic_ts") if self.on_policy else ("actor_ts", "critic_ts", "alpha_ts")
        trained = jax.tree.leaves([getattr(self.state, name).params for name in names])
        return {
            "parameters": sum(weights.size for weights in trained),
            "batch": algorithm.minibatch_size if self.on_policy else algorithm.batch_size,
            "envs": len(self.state.last_obs),
            "observation": self.state.last_obs.shape[1:],
        }

    def updates(self) -> int:
        return int(self.state.critic_ts.step)

    def _play(self, state: Any) -> jax.Array:
        algorithm, actor, wanted = self.algorithm, self.algorithm.actor, self.config["eval"]

        def greedy(obs: jax.Array, _: jax.Array) -> jax.Array:  # Rejax's own `make_act` samples.
            if algorithm.normalize_observations:
                obs = algorithm.normalize_obs(state.obs_rms_state, obs)
            action = actor.apply(state.actor_ts.params, obs[None], method="_action_dist").mode()[0]
            return action if algorithm.discrete else actor.action_loc + actor.action_scale * jnp.tanh(action)

        key = jax.random.PRNGKey(wanted["seed"])
        return evaluate(greedy, key, algorithm.env, algorithm.env_params, wanted["episodes"])[1].mean()

    def score(self) -> float:
        return float(self._score(self.state))
