import numpy as np
import pytest
import torch
from helpers import PROBES, rounds, small

from rlx.core import InputError
from rlx.nn import Batch
from rlx.testing.contract import built


@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1)])
def test_vtrace_bootstraps_at_time_limits_and_not_at_endings(ends, value):
    env = f"env.id={PROBES}:Constant-v0", f"env.kwargs.ends={ends}"
    raw = "agent.normalize_reward=false", "agent.normalize_obs=false"
    settings = "agent=impala", "agent.gamma=0.9", "agent.lr=0.03", "agent.epochs=4", "steps=1e4"
    with built(*small("ppo", *env, *raw, *settings)) as trainer:
        rounds(trainer, 50)
        assert trainer.agent.critic({"obs": torch.ones(1, 1)}).item() == pytest.approx(value, rel=0.05)


def test_impalas_loss_by_hand():
    """Two sequences of two steps, with a policy of even chances and values of 2. The second one is cut."""
    with built(*small("ppo", "agent=impala", "agent.gamma=0.5")) as trainer:
        agent = trainer.agent
    for network, bias in ((agent.actor, 0), (agent.critic, 2)):
        network[1].weight.data.zero_()
        network[1].bias.data.fill_(bias)
    obs = {"obs": torch.zeros(4, 4), "carry": torch.tensor([[False, False], [True, False]])}
    batch = Batch(
        obs=obs,
        next_obs=obs,
        action=torch.zeros(4, 1),
        log_prob=torch.tensor([1, 0.25, 0.5, 1]).log(),  # So the clipped ratios are 0.5, 1, 1 and 0.5.
        reward=torch.tensor([3.0, 5, 9, 8]),
        terminated=torch.tensor([False, False, False, True]),
    )
    # The errors are 2, 4, 8 and 6, and only the first row takes any from a later one.
    corrections = np.array([0.5 * 2 + 0.5 * 0.5 * 8, 4, 8, 0.5 * 6])
    advantages = np.array([0.5 * (3 + 0.5 * (2 + 8) - 2), 4, 8, 0.5 * 6])
    _, reported = agent.loss(batch, None)
    assert reported["value"].item() == pytest.approx(np.square(corrections).mean())
    assert reported["policy"].item() == pytest.approx(np.log(2) * advantages.mean())


def test_without_actors_apex_has_an_epsilon_for_each_env_copy():
    settings = "agent=apex", "agent.warmup=0", "agent.epsilon=0.8", "agent.epsilon_spread=8"
    settings += ("agent.dueling=false",)
    with built(*small("dqn", *settings, "env.num_envs=3", "agent.rollout_steps=700", "steps=1e4")) as trainer:
        trainer.agent.q[1].weight.data.zero_()
        trainer.agent.q[1].bias.data[0] = 9
        strayed = trainer.collector.collect(lambda: False)["action"].mean((0, 2))
    np.testing.assert_allclose(strayed, [0.8 / 2, 0.8**5 / 2, 0.8**9 / 2], atol=0.04)


@pytest.mark.parametrize(("given", "updates"), [("auto", 12), (5, 5), (100, 12)])
def test_the_replay_ratio_bounds_the_updates_whatever_the_actors(given, updates):
    settings = "agent=apex", "agent.replay_ratio=2.1", f"agent.updates={given}", "env.num_envs=2"
    with built(*small("dqn", *settings, "source=ray", "source.actors=3")) as trainer:
        assert trainer.learner.updates == updates  # 2.1 times 96 steps is 12.6 batches of 16.


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("agent=dqn agent.updates=auto", "set that too"),
        ("agent=apex agent.replay_ratio=0.5", "allows no batch of 128 rows"),
        ("agent=apex agent.exploration=parameter", "has no epsilon"),
        ("agent=impala env.num_envs=4 agent.batch_size=50", "does not divide the batch"),
    ],
)
def test_what_cannot_work_is_refused(given, message):
    with pytest.raises(InputError, match=message), built(*given.split()):
        pass
