import numpy as np
import pytest
import torch
from helpers import PROBES, rounds, small

from rlx.core import InputError
from rlx.testing.contract import built

STILL = (
    f"env.id={PROBES}:Constant-v0",
    "env.kwargs.continuous=true",
    "env.num_envs=400",
    "env.max_episode_steps=12",
)
SILENT = "agent.warmup=0", "agent.lr=0"


def offsets(trainer):
    """How far each action of a rollout, `[time, env]`, lies from the greedy one."""
    chunk = trainer.collector.collect(lambda: False)
    _, kept = trainer.agent.policy({"obs": torch.ones(1, 1)})
    return chunk["action"][..., 0] - kept["action"].item()


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


def test_gaussian_noise_has_its_scale_and_no_memory():
    with built(*small("sac", *STILL, *SILENT, "agent.exploration=gaussian", "agent.noise=0.05")) as trainer:
        noise = offsets(trainer)
    assert noise.std() == pytest.approx(0.05, rel=0.05)
    assert abs(correlation(noise[3], noise[4])) < 0.15


def test_ou_noise_builds_up_and_starts_again_with_the_episode():
    settings = "agent.exploration=ou", "agent.noise=0.03", "agent.noise_theta=0.2"
    with built(*small("sac", *STILL, *SILENT, *settings)) as trainer:
        noise = offsets(trainer)
    # The variance tends to noise^2 / (1 - 0.8^2), and the correlation to 0.8.
    np.testing.assert_allclose(noise.std(1)[[0, 11, 12]], [0.03, 0.05, 0.03], rtol=0.12)
    assert correlation(noise[10], noise[11]) == pytest.approx(0.8, abs=0.06)
    assert abs(correlation(noise[11], noise[12])) < 0.15


def test_gsde_holds_its_noise_and_reports_its_density():
    settings = (
        "agent.exploration=gsde",
        "agent.noise_every=5",
        "agent.log_std=-2",
        "agent.normalize_obs=false",
    )
    with built(*small("ppo", *STILL, *settings)) as trainer:
        noise = offsets(trainer)
        features = trainer.agent.actor[0]({"obs": torch.ones(1, 1)}).detach().numpy()
        log_prob = trainer.collector.chunk["log_prob"]
    spread = np.exp(-2) * np.linalg.norm(features)
    assert np.flatnonzero((np.diff(noise, axis=0) != 0).all(1)).tolist() == [4, 9, 11]
    assert noise.std() == pytest.approx(spread, rel=0.08)
    np.testing.assert_allclose(
        log_prob, -0.5 * (noise / spread) ** 2 - np.log(spread * (2 * np.pi) ** 0.5), atol=1e-3
    )


def test_parameter_noise_adapts_to_its_target_and_leaves_the_actor_alone():
    settings = (
        "agent.exploration=parameter",
        "agent.noise=0.1",
        "agent.noise_every=1",
        "agent.rollout_steps=1",
    )
    with built(
        *small("sac", *STILL, *SILENT, *settings, "env.num_envs=1", "agent.updates=1", "steps=1e4")
    ) as t:
        before, policy, features = t.agent.actor[1].weight.clone(), t.agent.policy, {"obs": torch.ones(1, 1)}
        rounds(t, 2)
        assert offsets(t)[0, 0] != 0
        strays = []
        for _ in range(700):
            policy.explorer.redraw(policy.actor, policy.head, features, policy.hp)
            strays.append(abs(offsets(t)[0, 0]))
        assert np.median(strays[400:]) == pytest.approx(0.1, rel=0.25)
        assert torch.equal(t.agent.actor[1].weight, before)


@pytest.mark.parametrize(
    ("exploit", "share"), [("greedy", 0.1), ("sample", 0.1 + 0.8 / (1 + np.e)), ("random", 0.5)]
)
def test_what_is_done_when_not_exploring(exploit, share):
    settings = (
        f"agent.exploit={exploit}",
        "agent.epsilon=0.2",
        "agent.schedules.epsilon=null",
        "env.num_envs=200",
    )
    with built(*small("dqn", *SILENT, *settings)) as trainer, torch.no_grad():
        trainer.agent.q[1].weight.zero_()
        trainer.agent.q[1].bias.copy_(torch.tensor([1.0, 0.0]))
        assert trainer.collector.collect(lambda: False)["action"].mean() == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            ("sac", "env.id=Pendulum-v1", "agent.exploration=epsilon"),
            r"exploration=epsilon .* Box\(-2.0.*discrete",
        ),
        (("dqn", "agent.exploration=ou"), r"exploration=ou .* Discrete\(2\): it needs Box"),
        (("dqn", "agent.exploration=gsde"), "Use ppo or sac"),
        (("ppo", "agent.exploration=gsde"), "needs Box actions"),
        (("ppo", "agent.exploration=epsilon"), "needs an agent that replays"),
        (("sac", "env.id=Pendulum-v1", "agent.exploit=random"), "goes with agent.exploration=epsilon"),
    ],
)
def test_exploration_that_does_not_fit_is_refused(overrides, message):
    with pytest.raises(InputError, match=message), built(*small(*overrides)):
        pass
