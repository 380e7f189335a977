import numpy as np
import pytest
import torch
from helpers import PROBES, rounds, small

from rlx.core import InputError, RunError
from rlx.nn import Batch
from rlx.testing.contract import built

VALUES = {
    "ppo": lambda agent, obs: agent.critic(obs),
    "dqn": lambda agent, obs: agent.q(obs).max(),
    "sac": lambda agent, obs: agent.critics(obs, torch.zeros(1, 1))[0],
}
QUICK_VALUES = {
    "ppo": ("agent.normalize_reward=false", "agent.normalize_obs=false", "agent.epochs=6"),
    "dqn": ("agent.updates=6", "agent.target_every=null"),
    "sac": (
        *("agent.updates=6", "agent.tau=1", "env.kwargs.continuous=true"),
        *("agent.learn_temperature=false", "agent.temperature=1e-6"),
    ),
}


@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1)])
@pytest.mark.parametrize(
    ("agent", "more"), [("ppo", ()), ("dqn", ("agent.n_step=1",)), ("dqn", ("agent.n_step=3",)), ("sac", ())]
)
def test_time_limits_bootstrap_and_endings_do_not(agent, more, ends, value):
    settings = f"env.id={PROBES}:Constant-v0", f"env.kwargs.ends={ends}", "agent.gamma=0.9", "agent.lr=0.02"
    with built(*small(agent, *settings, *QUICK_VALUES[agent], *more, "steps=1e4")) as trainer:
        rounds(trainer, 60)
        assert VALUES[agent](trainer.agent, {"obs": torch.ones(1, 1)}).item() == pytest.approx(
            value, rel=0.05
        )


@pytest.mark.parametrize(("rollout", "batch"), [(65, 64), (1, 64), (3, 1)])
def test_awkward_minibatches_give_no_nan(rollout, batch):
    with built(*small("ppo", f"agent.rollout_steps={rollout}", f"agent.batch_size={batch}")) as trainer:
        rounds(trainer, 3)
        assert np.isfinite(list(trainer.learner.drain_metrics().values())).all()
        trainer.learner.check_weights(0)


def constant_values(network, values):
    with torch.no_grad():
        network[1].weight.zero_()
        network[1].bias.copy_(torch.tensor(values))


@pytest.mark.parametrize(("double", "target"), [(False, 0.5 * 8), (True, 0.5 * 6)])
def test_double_dqn_takes_the_online_choice_at_the_targets_value(double, target):
    with built(*small("dqn", f"agent.double={double}", "agent.gamma=0.5")) as trainer:
        constant_values(trainer.agent.q, [1.0, 0.0])
        constant_values(trainer.agent.target_q, [6.0, 8.0])
        obs, zero = {"obs": torch.zeros(1, 4)}, torch.zeros(1, 1)
        batch = Batch(
            obs=obs, next_obs=obs, action=zero, reward=zero, steps=torch.ones(1), terminated=zero[0] > 0
        )
        assert trainer.agent.loss(batch, None)[0].item() == target - 1 - 0.5


def test_dueling_values_are_a_state_value_plus_centred_advantages():
    with built(*small("dqn", "agent.dueling=true")) as trainer:
        constant_values([None, trainer.agent.q[1].layer], [5.0, 1.0, 3.0])
        assert trainer.agent.q({"obs": torch.zeros(1, 4)}).tolist() == [[4, 6]]


def test_a_hard_target_moves_only_when_due():
    with built(*small("dqn", "agent.target_every=48", "steps=1000")) as trainer:
        online, target = trainer.agent.q[1].weight, trainer.agent.target_q[1].weight
        first = online.clone()
        rounds(trainer, 2)
        assert torch.equal(target, first)
        second = online.clone()
        rounds(trainer, 2)
        assert torch.equal(target, second)
        assert not torch.equal(first, second)


@pytest.mark.parametrize(("epsilon", "warmup", "share"), [(0.0, 0, 0.0), (0.4, 0, 0.2), (0.0, 5000, 0.5)])
def test_exploration_follows_epsilon_and_the_warm_up(epsilon, warmup, share):
    settings = f"agent.epsilon={epsilon}", f"agent.warmup={warmup}", "agent.schedules.epsilon=null"
    with built(*small("dqn", *settings, "env.num_envs=100")) as trainer:
        constant_values(trainer.agent.q, [1.0, 0.0])
        assert trainer.collector.collect(lambda: False)["action"].mean() == pytest.approx(share, abs=0.04)


def test_a_delayed_objective_and_the_targets_wait_their_turn():
    settings = "agent=td3", "env.id=Pendulum-v1", "agent.policy_delay=3", "agent.updates=1"
    with built(*small("sac", *settings)) as trainer:
        agent, changes = trainer.agent, []
        watched = [
            part[1].weight for part in (agent.critics.twins[0], agent.actor, agent.target_critics.twins[0])
        ]
        for _ in range(4):
            before = [weights.clone() for weights in watched]
            rounds(trainer, 1)
            changes.append([not torch.equal(*pair) for pair in zip(watched, before, strict=True)])
            assert ("loss/actor" in trainer.learner.drain_metrics()) == changes[-1][1]
        assert changes == [[True, False, False]] * 2 + [[True] * 3, [True, False, False]]


def test_a_blown_up_loss_is_named():
    settings = "env.id=odd_envs:Faulty-v0", "env.kwargs.fault=huge", "agent.normalize_reward=false"
    with built(*small("ppo", *settings)) as trainer, pytest.raises(RunError, match=r"step 48: .*loss/value"):
        rounds(trainer, 4)


def test_bf16_changes_the_update_only_a_little():
    losses = []
    for precision in ("fp32", "bf16"):
        with built(*small("dqn", "network.hidden=[128,128]", f"precision={precision}")) as trainer:
            rounds(trainer, 1)
            losses.append(trainer.learner.drain_metrics()["loss/q"])
            assert {weights.dtype for weights in trainer.agent.parameters()} == {torch.float32}
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize(
    ("agent", "overrides", "message"),
    [
        ("sac", [], "needs Box actions. Agents that can: .*dqn, impala, ppo"),
        ("dqn", ["env.id=Pendulum-v1"], "MultiBinary actions. Agents that can: .*ppo, random, sac"),
        (
            "sac",
            ["env.id=odd_envs:Spaces-v0", "env.kwargs.action=unbounded"],
            r"finite bounds.*Box\(-1, 1.*: a2c, .*ppo",
        ),
        ("ppo", ["memory=replay"], "does not suit this agent.*Use: rollout"),
        ("ppo", ["network=cnn"], "needs an image"),
        ("dqn", ["memory.capacity=1e12", "steps=1e12"], "replay memory needs .* GB"),
        ("dqn", ["memory.capacity=4"], "cannot hold one rollout"),
        ("dqn", ["agent.batch_size=1e11"], "does not fit"),
        ("ppo", ["env.id=CarRacing-v3", "agent.rollout_steps=1e8"], "GB.*Lower agent.rollout_steps"),
        ("ppo", ["device=cuda:99"], "is not there"),
        ("ppo", [f"env.id={PROBES}:Match-v0", "eval.metric=success"], "Did you mean 'is_success'"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_any_step(agent, overrides, message):
    with pytest.raises(InputError, match=message), built(*small(agent, *overrides)):
        pass
