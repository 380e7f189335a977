"""What is particular to each agent beyond the contract, and learning from datasets."""

from unittest import mock

import numpy as np
import pytest
import torch
from helpers import PROBES, onnx_actions, rounds, small, train

from rlx.core import InputError
from rlx.core.state import capture
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.evaluation import Stopped, evaluate
from rlx.nn import Batch
from rlx.testing.contract import built, perfect_play

SPACES, MATCH = "env.id=odd_envs:Spaces-v0", f"env.id={PROBES}:Match-v0"


def fix(layer, bias):
    with torch.no_grad():
        layer.weight.zero_()
        layer.bias.copy_(torch.tensor(bias))


def one_row(width, action, **more):
    obs, fields = {"obs": torch.zeros(1, width)}, {"reward": torch.ones(1, 1), "steps": torch.ones(1)}
    return Batch(
        obs=obs,
        next_obs=obs,
        action=torch.tensor([action]),
        terminated=torch.tensor([False]),
        **fields,
        **more,
    )


def score(trainer, episodes=20):
    return evaluate(trainer.agent.policy, trainer.eval_env, range(episodes), None).means()


def test_naf_is_quadratic_round_its_best_action():
    with built(*small("dqn", "agent=naf", SPACES, "env.kwargs.action=double")) as trainer:
        agent = trainer.agent
        fix(agent.actor[1], [0.0, np.arctanh(0.5)])
        fix(agent.value[1], [7.0])
        fix(agent.curvature, [np.log(2), 99.0, 1.0, np.log(3)])
        # L L' is [[4, 2], [2, 10]] and the gap is (1, -1).
        q = agent.q({"obs": torch.zeros(1, 3)}, torch.tensor([[1.0, -0.5]]))
        assert q.item() == pytest.approx(7 - 0.5 * (4 - 4 + 10))


def test_discrete_sac_sums_over_its_choices():
    with built(*small("dqn", "agent=discrete_sac", "agent.gamma=0.5", "agent.temperature=2")) as trainer:
        agent = trainer.agent
        fix(agent.actor[1], [np.log(0.25), np.log(0.75)])
        for critic, values in zip(
            [*agent.critics, *agent.target_critics],
            ([0.0, 0.0], [0.0, 0.0], [4.0, 9.0], [6.0, 8.0]),
            strict=True,
        ):
            fix(critic[1], values)
        target = 1 + 0.5 * (0.25 * 4 + 0.75 * 8 + 2 * 0.562335)
        assert agent.critic_loss(one_row(4, [1.0]), None)[0].item() == pytest.approx(target**2)


@pytest.mark.parametrize(
    ("action", "demonstrated", "shortfall"), [(0.0, True, 0.5), (1.0, True, 1.1), (1.0, False, 0)]
)
def test_a_demonstrated_action_must_win_by_the_margin(action, demonstrated, shortfall):
    with built(*small("dqn", "agent.margin_coef=2")) as trainer:
        fix(trainer.agent.q[1], [1.3, 1.0])
        loss, reported = trainer.agent.loss(
            one_row(4, [action], demonstrated=torch.tensor([demonstrated])), None
        )
        assert (loss - reported["q"]).item() == pytest.approx(2 * shortfall, abs=1e-6)


def test_importance_weights_scale_the_loss_and_clipping_the_reward():
    with built(*small("dqn", "agent.clip_reward=0.25")) as trainer:
        plain, weighted = (
            trainer.agent.loss(one_row(4, [0.0], **more), None)[0]
            for more in ({}, {"weight": torch.tensor([0.3])})
        )
        assert weighted.item() == pytest.approx(0.3 * plain.item())
        fields = {"obs": torch.zeros(2, 4), "next_obs": torch.zeros(2, 4), "reward": torch.tensor([-3, 0.1])}
        assert trainer.learner.update.batch(fields).reward.tolist() == pytest.approx([-0.25, 0.1])


def test_dqn_learns_container_actions():
    settings = "env.id=task_envs:Dials-v0", "agent.lr=2e-2", "agent.updates=8", "steps=400", "eval.every=null"
    assert train("dqn", *settings, "eval.episodes=30").summary()["eval_return_mean"] == 3


def test_hindsight_solves_a_sparse_goal():
    settings = (
        "env.id=task_envs:Bits-v0",
        "env.num_envs=16",
        "network.hidden=[128]",
        "agent.batch_size=256",
        "steps=2e4",
    )
    settings += (
        "agent.rollout_steps=10",
        "agent.updates=16",
        "agent.lr=5e-3",
        "agent.gamma=0.8",
        "agent.target_every=160",
    )
    with built(*small("dqn", *settings, "memory=hindsight", "eval.episodes=10")) as trainer:
        rounds(trainer, 70)
        assert score(trainer)["is_success"] > 0.7


@pytest.mark.parametrize(
    ("space", "given", "taken"),
    [
        ("offset", "null", 0),
        ("uneven", "[2,-2,1]", [2, -2, 1]),
        ("double", "0.25", [0.25, 0.25]),
        ("bits", "[0,1]", [[0, 1]] * 2),
    ],
)
def test_the_constant_agent_takes_its_action(space, given, taken):
    with built("agent=constant", SPACES, f"env.kwargs.action={space}", f"agent.action={given}") as trainer:
        actions, _ = trainer.agent.policy({"obs": torch.zeros(1, 3)})
        np.testing.assert_allclose(actions["action"][0], taken)


@pytest.mark.parametrize("given", ["2", "0.5", "left", "[0,1]", "{valve:1}"])
def test_a_constant_outside_the_space_is_refused(given):
    with pytest.raises(InputError, match=r"agent\.action"), built("agent=constant", f"agent.action={given}"):
        pass


def test_the_random_agent_is_uniform_in_onnx_too():
    run = train("ppo", "agent=random", SPACES, "env.kwargs.action=nested")
    actions = onnx_actions(run.policy_file, obs=np.zeros((6000, 3), np.float32))
    np.testing.assert_allclose(np.bincount(actions["action.more.uneven"][:, 1]) / 6000, [0.25] * 4, atol=0.03)
    np.testing.assert_allclose(
        np.quantile(actions["action.goal.1"], [0.1, 0.5, 0.9]), [0.5, 2.5, 4.5], atol=0.1
    )
    assert actions["action.more.uneven"][:, 0].max() == 1


@pytest.mark.parametrize(
    ("agent", "continuous", "more"),
    [("ppo", False, ()), ("sac", True, ()), ("dqn", False, ("memory=demonstrations", "agent.margin_coef=1"))],
)
def test_pretraining_learns_before_any_step_and_resumes_from_its_middle(agent, continuous, more):
    settings = (
        MATCH,
        f"env.kwargs.continuous={continuous}",
        f"dataset={perfect_play(continuous).name}/match-v0",
    )
    settings += "pretrain.updates=150", "agent.lr=2e-2", "agent.normalize_obs=true", *more
    with built(*small(agent, *settings)) as whole, built(*small(agent, *settings)) as cut:
        assert "pretrain/total" in whole.pretraining.run(lambda: False)
        assert score(whole)["return"] > 6.5
        assert whole.collector.steps == 0
        with pytest.raises(Stopped):
            cut.pretraining.run(lambda: cut.pretraining.done > 70)
        with built(*small(agent, *settings)) as resumed:
            resumed.agent.load_state_dict(cut.agent.state_dict())
            resumed.load_state_dict(capture(cut))
            resumed.pretraining.run(lambda: False)
            np.testing.assert_equal(capture(resumed.agent), capture(whole.agent))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("agent=bc",), "draws from a dataset"),
        (("dataset=DATA",), "Nothing would read the dataset"),
        (("agent.offline=true",), "needs memory=dataset"),
        (("agent=bc", "memory=demonstrations", "dataset=DATA"), "no loss of BC reports `errors`"),
        (("agent=bc", "dataset=DATA", "agent.normalize_reward=true"), "offline=true takes none"),
        (("memory=hindsight",), "needs a goal env"),
    ],
)
def test_a_dataset_or_memory_that_would_go_unused_is_refused(overrides, message):
    overrides = [each.replace("DATA", f"{perfect_play(False).name}/match-v0") for each in overrides]
    with pytest.raises(InputError, match=message), built(*small("dqn", MATCH, *overrides)):
        pass


def test_a_baseline_cannot_pretrain():
    settings = MATCH, f"dataset={perfect_play(False).name}/match-v0", "pretrain.updates=1"
    with pytest.raises(InputError, match="cannot pretrain"), built("agent=random", *settings):
        pass


def test_pretraining_counts_as_training_time(tmp_path):
    settings = MATCH, f"dataset={perfect_play(False).name}/match-v0", "pretrain.updates=2"
    with built(*small("ppo", *settings)) as trainer:
        trainer.pretrain(Checkpoints(tmp_path), mock.Mock(stopping=lambda: False))
        assert trainer.at.seconds == trainer.at.logged_seconds > 0


def test_a_memorys_schedules_follow_a_budget_of_episodes():
    settings = MATCH, f"dataset={perfect_play(False).name}/match-v0", "memory=demonstrations"
    settings += "steps=null", "episodes=8", "memory.schedules.share={to:0}"
    with built(*small("dqn", *settings)) as trainer:
        rounds(trainer, 2)
        memory = trainer.learner.memory
        assert trainer.progress == 0.5
        assert memory.own.now["beta"] == memory.shown.now["beta"] == pytest.approx(0.7)
        assert next(memory.batches(1))["demonstrated"].mean() == 0.125


@pytest.mark.parametrize("agent", ["ppo", "bc"])
def test_a_bounded_distribution_is_refused_for_unbounded_actions(agent):
    settings = f"agent={agent}", SPACES, "env.kwargs.action=unbounded", "agent.distribution=beta"
    with pytest.raises(InputError, match="needs bounds"), built(*settings):
        pass
