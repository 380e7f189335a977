"""From equal weights and a fixed batch, our updates and SB3's give the same losses and weights."""

from unittest import mock

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples

from rlx.testing.contract import built

ROWS, UPDATES = 32, 3
SHARED = (
    f"agent.batch_size={ROWS}",
    "agent.lr=0.01",
    "agent.gamma=0.9",
    "network.hidden=[16,16]",
    "env.num_envs=1",
)


def their(algorithm, env, policy=None, **settings):
    policy = {"net_arch": [16, 16]} | (policy or {})
    return algorithm(
        "MlpPolicy", env, learning_rate=0.01, gamma=0.9, device="cpu", policy_kwargs=policy, **settings
    )


def fixed_batch(obs_width, continuous):
    rng = np.random.default_rng(0)
    shapes = {
        "obs": (obs_width,),
        "next_obs": (obs_width,),
        "reward": (1,),
        "advantage": (),
        "value_target": (),
    }
    batch = {name: rng.normal(0, 1.5, (ROWS, *shape)) for name, shape in shapes.items()}
    batch["action"] = rng.uniform(-1, 1, (ROWS, 1)) if continuous else rng.integers(0, 2, (ROWS, 1))
    batch |= {"log_prob": rng.uniform(-1.3, -0.4, ROWS), "steps": np.ones(ROWS)}
    flags = {name: rng.random(ROWS) < 0.3 for name in ("terminated", "truncated")}
    return {name: values.astype(np.float32) for name, values in batch.items()} | flags


def replayed(batch):
    fields = (
        batch["obs"],
        batch["action"],
        batch["next_obs"],
        batch["terminated"][:, None] * 1.0,
        batch["reward"],
    )
    return ReplayBufferSamples(*(torch.tensor(values, dtype=torch.float32) for values in fields))


def paired(ours, *theirs):
    return list(zip(ours.parameters(), (p for module in theirs for p in module.parameters()), strict=True))


def compare(trainer, model, pairs, batch, their_update, losses):
    model.set_logger(Logger(None, []))
    with torch.no_grad():
        for ours, theirs in pairs:
            theirs.copy_(ours)
    before = [ours.detach().clone() for ours, _ in pairs]
    for _ in range(UPDATES):
        trainer.learner.update.totals.zero_()
        for step in trainer.learner.steps:
            step(batch)
        their_update()
        found = dict(
            zip(trainer.learner.update.metrics, trainer.learner.update.totals.tolist(), strict=False)
        )
        for name, (their_name, sign) in losses.items():
            expected = sign * model.logger.name_to_value[f"train/{their_name}"]
            assert found[name] == pytest.approx(expected, rel=1e-4, abs=1e-5), name
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.detach().view_as(theirs), theirs.detach(), rtol=1e-3, atol=1e-4)
    assert not torch.equal(pairs[0][0], before[0])


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_ppo(env):
    continuous = env == "Pendulum-v1"
    batch = fixed_batch(3 if continuous else 4, continuous)
    batch["reward"] = batch["reward"][:, 0]
    model = their(sb3.PPO, env, n_epochs=1, ent_coef=0.01)
    names = "obs", "action", "value_target", "log_prob", "advantage", "value_target"
    model.rollout_buffer.get = lambda size: [
        RolloutBufferSamples(*(torch.tensor(batch[name]) for name in names))
    ]
    plain = "agent.normalize_obs=false", "agent.normalize_reward=false", "agent.entropy_coef=0.01"
    with built("agent=ppo", f"env.id={env}", *SHARED, *plain) as trainer:
        agent, policy = trainer.agent, model.policy
        pairs = paired(agent.actor, policy.mlp_extractor.policy_net, policy.action_net)
        pairs += paired(agent.critic, policy.mlp_extractor.value_net, policy.value_net)
        pairs += [(log_std, policy.log_std) for log_std in agent.head.log_std.values()]
        losses = {
            "policy": ("policy_gradient_loss", 1),
            "value": ("value_loss", 1),
            "entropy": ("entropy_loss", -1),
        }
        losses |= {name: (name, 1) for name in ("approx_kl", "clip_fraction")} | {"total": ("loss", 1)}
        compare(trainer, model, pairs, batch, model.train, losses)


def test_dqn():
    batch = fixed_batch(4, False)
    model = their(sb3.DQN, "CartPole-v1", buffer_size=10, max_grad_norm=0.1)
    model.replay_buffer.sample = lambda *args, **kwargs: replayed(batch)
    with built(
        "agent=dqn", "agent.double=false", "agent.n_step=1", "agent.max_grad_norm=0.1", *SHARED
    ) as trainer:
        pairs = paired(trainer.agent.q, model.q_net) + paired(trainer.agent.target_q, model.q_net_target)
        compare(trainer, model, pairs, batch, lambda: model.train(1), {"q": ("loss", 1)})


def test_sac():
    batch = fixed_batch(3, True)
    model = their(sb3.SAC, "Pendulum-v1", buffer_size=10, tau=0.2)
    model.replay_buffer.sample = lambda *args, **kwargs: replayed(batch)
    with built("agent=sac", "env.id=Pendulum-v1", "agent.tau=0.2", *SHARED) as trainer:
        agent = trainer.agent
        pairs = paired(agent.critics, model.critic) + paired(agent.target_critics, model.critic_target)
        pairs += [*paired(agent.actor[0], model.actor.latent_pi), (agent.log_temperature, model.log_ent_coef)]
        for row, layer in enumerate([model.actor.mu, model.actor.log_std]):
            last = agent.actor[1]
            pairs += [(last.weight[row : row + 1], layer.weight), (last.bias[row : row + 1], layer.bias)]

        def their_update():
            for_next, for_now = trainer.learner.steps[0].turns[0].pools["normal"].view(2, ROWS, 1)
            with mock.patch("torch.distributions.normal._standard_normal", side_effect=[for_now, for_next]):
                model.train(1)

        losses = {"critic": ("critic_loss", 1), "actor": ("actor_loss", 1), "temperature": ("ent_coef", 1)}
        compare(trainer, model, pairs, batch, their_update, losses)


def test_a2c():
    batch = fixed_batch(4, False)
    batch["reward"] = batch["reward"][:, 0]
    model = their(sb3.A2C, "CartPole-v1")
    names = "obs", "action", "value_target", "log_prob", "advantage", "value_target"
    samples = RolloutBufferSamples(*(torch.tensor(batch[name]) for name in names))
    model.rollout_buffer.get = lambda batch_size: [samples]
    plain = "agent.normalize_obs=false", "agent.normalize_reward=false", f"agent.rollout_steps={ROWS}"
    with built("agent=a2c", *SHARED, *plain) as trainer:
        agent, policy = trainer.agent, model.policy
        pairs = paired(agent.actor, policy.mlp_extractor.policy_net, policy.action_net)
        pairs += paired(agent.critic, policy.mlp_extractor.value_net, policy.value_net)
        compare(
            trainer,
            model,
            pairs,
            batch,
            model.train,
            {"policy": ("policy_loss", 1), "value": ("value_loss", 1)},
        )


@pytest.mark.parametrize("name", ["td3", "ddpg"])
def test_td3_and_ddpg(name):
    batch = fixed_batch(3, True)
    model = their(
        getattr(sb3, name.upper()),
        "Pendulum-v1",
        buffer_size=10,
        tau=0.2,
    )
    model.replay_buffer.sample = lambda *args, **kwargs: replayed(batch)
    model.policy_delay = 1  # Here every step of ours is called each time.
    with built(f"agent={name}", "env.id=Pendulum-v1", "agent.tau=0.2", *SHARED) as trainer:
        agent = trainer.agent
        pairs = paired(agent.critics, model.critic) + paired(agent.target_critics, model.critic_target)
        pairs += paired(agent.actor, model.actor) + paired(agent.target_actor, model.actor_target)

        def their_update():
            unit = trainer.learner.steps[0].turns[0].pools["normal"].view(ROWS, 1)
            with mock.patch("torch.Tensor.normal_", lambda self, mean, std: unit * std):
                model.train(1, ROWS)

        compare(
            trainer,
            model,
            pairs,
            batch,
            their_update,
            {"critic": ("critic_loss", 1), "actor": ("actor_loss", 1)},
        )


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("rmsprop", torch.optim.RMSprop, {"eps": 1e-5, "momentum": 0.5}),
        ("sgd", torch.optim.SGD, {"momentum": 0.5}),
    ],
)
def test_optimisers(name, theirs, options):
    batch = fixed_batch(4, False)
    policy = {
        "optimizer_class": theirs,
        "optimizer_kwargs": options | {"weight_decay": 0.3},
    }
    model = their(sb3.DQN, "CartPole-v1", buffer_size=10, policy=policy)
    model.replay_buffer.sample = lambda *args, **kwargs: replayed(batch)
    ours = f"agent.optimizer={name}", "agent.momentum=0.5", "agent.weight_decay=0.3"
    with built("agent=dqn", "agent.double=false", "agent.n_step=1", *ours, *SHARED) as trainer:
        pairs = paired(trainer.agent.q, model.q_net) + paired(trainer.agent.target_q, model.q_net_target)
        compare(trainer, model, pairs, batch, lambda: model.train(1), {"q": ("loss", 1)})
