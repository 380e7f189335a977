import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlx.core.schedules import Schedule
from rlx.engine.rewrites import quick_tanh
from rlx.nn import Rollout
from rlx.nn.normalizers import Normalizer, RewardScaler
from rlx.ops import (
    Bernoulli,
    Beta,
    Categorical,
    Gaussian,
    Mixture,
    Noise,
    Product,
    SquashedGaussian,
    backward_scan,
    gae,
    n_step_return,
    vtrace,
)
from rlx.ops.optim import adam_step, clip_by_norm
from rlx.testing.contract import built

T = torch.tensor
close = np.testing.assert_allclose


def noise():
    return Noise(torch.Generator().manual_seed(0))


def test_gae_by_hand():
    # The errors are 1 + .9 * 2 - 1 = 1.8, 2 + .9 * 10 - 2 = 9, 3 - 4 = -1 and 4 + .9 * 5 - 3 = 5.5.
    ends = T([False, False, True, False]), T([False, True, False, False])
    found = gae(T([1.0, 2, 3, 4]), T([1.0, 2, 4, 3]), T([2.0, 10, 7, 5]), *ends, 0.9, 0.5)
    close(found, [1.8 + 0.45 * 9, 9, -1, 5.5], rtol=1e-6)


def test_no_reward_crosses_back_over_a_truncation():
    zeros, ends = torch.zeros(4), (torch.zeros(4, dtype=torch.bool), T([False, True, False, False]))
    assert gae(T([1.0, 1, 1e30, 1e30]), zeros, zeros, *ends, 0.5, 1.0)[:2].tolist() == [1.5, 1]


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0, 1)), min_size=1, max_size=70))
def test_the_scan_solves_the_recursion(pairs):
    expected = [0.0]
    for term, decay in reversed(pairs):
        expected.insert(0, term + decay * expected[0])
    close(backward_scan(*T(pairs, dtype=torch.float64).T), expected[:-1], atol=1e-9)


def test_vtrace_by_hand():
    # Equation 1 of Espeholt et al., with gamma .5, rho = [.5, 2, 1.5, .25] and c = [.5, 1, 1, .25].
    # rho (r + gamma V' - V) is .5, 4, .75 and 1.
    never = torch.zeros(4, dtype=torch.bool)
    steps = T([1.0, 2, 3, 4]), T([1.0, 2, 4, 3]), T([2.0, 4, 3, 6]), T([0.5, 3, 1.5, 0.25])
    targets, advantages = vtrace(*steps, never, never, 0.5, 2.0, 1.0, 1.0)
    first = 1 + 0.5 + 0.5 * 0.5 * 4 + 0.25 * 0.5 * 0.75 + 0.125 * 0.5 * 1
    assert targets.tolist() == [first, 2 + 4 + 0.5 * 0.75 + 0.25 * 1, 4 + 0.75 + 0.5 * 1, 3 + 1]
    assert targets.tolist() == [2.65625, 6.625, 5.25, 4]
    # rho (r + gamma v' - V), with the next step's target for v'.
    assert advantages.tolist() == [0.5 * (1 + 3.3125 - 1), 2 * (2 + 2.625 - 2), 1.5 * (3 + 2 - 4), 0.25 * 4]


def test_vtrace_stops_at_episode_ends_and_on_policy_is_gae():
    ends = T([False, False, True, False]), T([False, True, False, False])
    value = T([1.0, 2, 4, 3])
    found = vtrace(T([1.0, 2, 3, 1e30]), value, T([2.0, 10, 7, 5]), torch.ones(4), *ends, 0.9, 1.0, 1.0, 0.5)
    close((found[0] - value)[:3], [1.8 + 0.45 * 9, 9, -1], rtol=1e-6)
    close(found[1][:3], [1.8 + 0.9 * 9, 9, -1], rtol=1e-6)


def test_n_step_return_by_hand():
    rewards = T([[1.0, 2, 4], [1, 2, 0], [1, 2, 0]])
    found = n_step_return(rewards, T([3.0, 2, 2]), T([False, False, True]), T([8.0, 8, 8]), T(0.5))
    assert found.tolist() == [4, 4, 2]


def test_categorical_against_scipy():
    logits = T([[[0.0, 1, 2], [3, 0, -1]]])
    probs, distribution = special.softmax(logits[0].numpy(), -1), Categorical(logits)
    close(distribution.log_prob(T([[1.0, 2]])), np.log(probs[0, 1] * probs[1, 2]), rtol=1e-6)
    close(distribution.entropy(), stats.entropy(probs, axis=1).sum(), rtol=1e-6)
    assert distribution.mode().tolist() == [[2, 0]]
    draws = Categorical(logits.expand(40_000, 2, 3)).sample(noise()).long()
    close([np.bincount(column) / 40_000 for column in draws.T], probs, atol=0.01)


def test_gaussian_and_bernoulli_against_scipy():
    normal, bits = stats.norm([1, -2], [0.5, 3]), stats.bernoulli(special.expit([2, -1]))

    def both(rows):
        gaussian = Gaussian(T([[1.0, -2]]).expand(rows, 2), T([0.5, 3]).log())
        return Product([gaussian, Bernoulli(T([[2.0, -1]]).expand(rows, 2))], [2, 2])

    close(
        both(1).log_prob(T([[0.0, 1, 0, 1]])),
        normal.logpdf([0, 1]).sum() + bits.logpmf([0, 1]).sum(),
        rtol=1e-6,
    )
    close(both(1).entropy(), normal.entropy().sum() + bits.entropy().sum(), rtol=1e-6)
    assert both(1).mode().tolist() == [[1, -2, 1, 0]]
    draws = both(40_000).sample(noise())
    close(draws.mean(0), [*normal.mean(), *bits.mean()], atol=0.04)
    close(draws.std(0), [*normal.std(), *bits.std()], atol=0.04)


def test_squashed_density_is_the_change_of_variables_and_stays_finite():
    action, log_prob = SquashedGaussian(torch.full((50, 1), 0.3), T(-0.5)).sample_with_log_prob(noise())
    action = action.double()[:, 0].numpy()
    close(
        log_prob, stats.norm(0.3, np.exp(-0.5)).logpdf(np.arctanh(action)) - np.log(1 - action**2), atol=1e-4
    )
    assert SquashedGaussian(T([[50.0]]), T(0.0)).sample_with_log_prob(noise())[1].isfinite()


@pytest.mark.parametrize("max_norm", [0.3, 100.0])
def test_adam_and_clipping_agree_with_torch(max_norm):
    grads = torch.randn(200, 7, generator=torch.Generator().manual_seed(0))
    theirs, ours = torch.ones(7, requires_grad=True), torch.ones(7)
    optimizer = torch.optim.Adam([theirs], lr=0.01, betas=(0.8, 0.99), eps=1e-5)
    state = torch.zeros(7), torch.zeros(7), torch.ones(2)
    for grad in grads:
        theirs.grad = grad.clone()
        torch.nn.utils.clip_grad_norm_([theirs], max_norm)
        optimizer.step()
        adam_step(ours, clip_by_norm(grad, T(max_norm)), *state, *T([0.01, 0.8, 0.99, 1e-5]))
    close(ours, theirs.detach(), rtol=1e-5)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=6))
def test_the_normaliser_keeps_small_changes_on_a_large_offset(sizes):
    rows = np.random.default_rng(0).normal([1e9, 0], [1, 50], (sum(sizes), 2))
    normalizer = Normalizer((2,))
    for part in T(rows).split(sizes):
        normalizer.observe(part)
    close(normalizer(T(rows)), stats.zscore(rows), atol=1e-4)


def test_reward_scaling_agrees_with_a_step_by_step_running_return():
    rng = np.random.default_rng(0)
    rewards, ended = rng.normal(2, 3, (30, 4)), rng.random((30, 4)) < 0.2
    spread, running = RunningMeanStd(epsilon=1e-12), np.zeros(4)
    for reward, over in zip(rewards, ended, strict=True):
        running = 0.9 * running + reward
        spread.update(running)
        running[over] = 0
    scaler = RewardScaler(4)
    for part in (slice(0, 1), slice(1, 12), slice(12, 30)):
        scaler.observe(T(rewards[part]), T(ended[part]), T(0.9))
    close(scaler(T([3.0])), 3 / np.sqrt(spread.var), rtol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        ({"to": 0.2, "over": 0.5}, [1, 0.6, 0.2, 0.2, 0.2]),
        ({"to": 0.2, "after": 0.25, "over": 0.5}, [1, 1, 0.6, 0.2, 0.2]),
        ({"to": 0.0, "shape": "polynomial"}, [1, 0.5625, 0.25, 0.0625, 0]),
        ({"to": 1e-4, "shape": "exponential"}, [1, 0.1, 0.01, 0.001, 1e-4]),
        ({"shape": "constant"}, [1] * 5),
        ({"points": ((0.0, 0.0), (0.5, 4.0), (1.0, 2.0))}, [0, 2, 4, 3, 2]),
        ({"points": ((0.5, 0.1), (0.7, 0.01)), "shape": "constant"}, [1, 1, 0.1, 0.01, 0.01]),
    ],
)
def test_schedules(schedule, values):
    close([Schedule(**schedule).value(1.0, share) for share in (0, 0.25, 0.5, 0.75, 1.2)], values)


@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (1.3, 6.0), (40.0, 2.0)])
def test_the_beta_agrees_with_scipy(alpha, beta):
    ours, theirs = (
        Beta(torch.full((4000, 1), alpha), torch.full((4000, 1), beta)),
        stats.beta(alpha, beta, -1, 2),
    )
    action = ours.sample(noise())
    assert stats.kstest(action[:, 0], theirs.cdf).pvalue > 0.01
    close(ours.log_prob(action), theirs.logpdf(action[:, 0]), atol=2e-3)
    close([ours.entropy()[0], ours.mode()[0, 0]], [theirs.entropy(), theirs.mean()], atol=1e-4)


def test_the_mixture_agrees_with_scipy():
    ours = Mixture(
        T([[0.3, 0.7]]).log().expand(4000, 2),
        T([[[-5.0], [2.0]]]).expand(4000, 2, 1),
        T([[0.5], [1.0]]).log(),
    )
    theirs = stats.Mixture([stats.Normal(mu=-5, sigma=0.5), stats.Normal(mu=2, sigma=1)], weights=[0.3, 0.7])
    action = ours.sample(noise())
    assert stats.kstest(action[:, 0], theirs.cdf).pvalue > 0.01
    close(ours.log_prob(action), theirs.logpdf(action[:, 0].double().numpy()), atol=1e-4)
    close([ours.entropy()[0], ours.mode()[0, 0]], [theirs.entropy(), 2], atol=1e-3)


def test_a_squashed_actions_density_and_entropy_agree_with_its_samples():
    squashed = SquashedGaussian(torch.full((20_000, 1), 0.3), T(-0.5))
    action, log_prob = squashed.sample_with_log_prob(noise())
    close(squashed.log_prob(action), log_prob, atol=1e-3)
    close(squashed.entropy()[0], -log_prob.mean(), atol=0.02)


def test_the_compiled_tanh_is_accurate():
    x = torch.cat([torch.linspace(-12, 12, 400_001), T([1e-20, 1e30, -np.inf])])
    close(quick_tanh(x), np.tanh(x.double().numpy()), rtol=6e-7)
    close(quick_tanh(x[::400]), np.tanh(x[::400].double().numpy()), atol=3e-7)
    assert quick_tanh(x.fill_(np.nan)).isnan().all() and quick_tanh(T(np.nan)).isnan()


@pytest.mark.parametrize("piece", [1, 20, 1 << 21])
def test_a_rollouts_values_are_the_critics_before_and_after_each_step(monkeypatch, piece):
    monkeypatch.setattr("rlx.nn.batch._PIECE", piece)
    settings = "env.num_envs=3", "agent.rollout_steps=40", "env.max_episode_steps=14", "agent.batch_size=8"
    with built("agent=ppo", "env.id=CartPole-v1", *settings) as trainer, torch.no_grad():
        fields = trainer.learner._tensors(trainer.collector.collect(lambda: False))
        rollout, critic = Rollout(fields, trainer.agent.task.inputs), trainer.agent.critic
        value, next_value = rollout.values(critic)
        going_on = ~rollout.terminated
        assert rollout.truncated[:-1].any() and rollout.terminated.any()
        torch.testing.assert_close(value, critic(rollout.obs).view(40, 3))
        torch.testing.assert_close(next_value[going_on], critic(rollout.next_obs).view(40, 3)[going_on])
