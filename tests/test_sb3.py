import itertools

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from helpers import PROBES, rounds

from rlx.app import launch
from rlx.app.compose import compose
from rlx.core import InputError, RunError, capture, registry
from rlx.engine import delegate
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.evaluation import Stopped, evaluate
from rlx.engine.loop import load_weights
from rlx.testing.contract import built, onnx_returns

DRAWN = "env.id=sb3_envs:Drawn-v0"
SMALL = ("compile=false", "tracking.enabled=false", "network.hidden=[8]", "steps=64", "eval.episodes=2")
SMALL += ("env.num_envs=2", "agent.rollout_steps=4", "agent.batch_size=8")
NORMALIZED = ("agent.normalize_obs=true", "agent.normalize_reward=true")
AGENTS = {
    "ppo": ("agent=sb3_ppo", "agent.epochs=2", "agent.exploration=gsde", DRAWN, *NORMALIZED),
    "dqn": (
        "agent=sb3_dqn",
        "agent.warmup=8",
        "agent.target_every=16",
        "agent.epsilon=0.5",
        "agent.schedules.epsilon=null",
    ),
    "sac": ("agent=sb3_sac", "agent.warmup=28", "agent.n_step=2", "memory.capacity=20", DRAWN, *NORMALIZED),
    "td3": ("agent=sb3_td3", "agent.warmup=8", "agent.exploration=ou", "env.id=Pendulum-v1"),
}


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name, values in first.items():
        np.testing.assert_array_equal(values, second[name], err_msg=name)


@pytest.mark.parametrize("agent", AGENTS)
def test_rounds_are_sb3s_own_learn(agent):
    with built(*SMALL, *AGENTS[agent]) as trainer:
        before = {name: values.copy() for name, values in capture(trainer.agent.sb3).items()}
        rounds(trainer, 6)
        ours = capture(trainer.agent.sb3)
    with built(*SMALL, *AGENTS[agent]) as trainer:
        trainer.agent.model.learn(48, reset_num_timesteps=False, log_interval=None)
        assert_same(ours, capture(trainer.agent.sb3))
    assert any((ours[name] != before[name]).any() for name in ours)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_checkpoint_holds_all_that_resuming_needs(agent, tmp_path):
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    with built(*SMALL, *AGENTS[agent]) as trainer:
        rounds(trainer, 3 if agent == "sac" else 4)
        checkpoints.save(1, trainer.agent, trainer, None)
        rounds(trainer, 4)
        whole = capture(trainer.agent) | trainer.learner.drain_metrics()
    with built(*SMALL, *AGENTS[agent]) as trainer:
        weights, state = checkpoints.latest_state()
        load_weights(trainer.agent, weights, "the test")
        trainer.load_state_dict(state)
        rounds(trainer, 4)
        assert_same(whole, capture(trainer.agent) | trainer.learner.drain_metrics())


def test_a_run_logs_raw_returns_and_exports_containers():
    task = (DRAWN, "env.kwargs={sees:nested,does:shifted}", "agent.clip_reward=1", *NORMALIZED)
    run = launch.train(compose(["agent=sb3_a2c", *SMALL, *task, "eval.every=32"]))
    rows = [row for row, _ in run.read_metrics()]
    assert {row["train/return"] for row in rows if "train/return" in row} == {30.0}
    assert {"loss/policy", "loss/value", "eval/return"} <= rows[-1].keys()
    assert run.summary()["versions"]["stable_baselines3"] == stable_baselines3.__version__
    env = gym.make("sb3_envs:Drawn-v0", sees="nested", does="shifted")
    assert onnx_returns(run.policy_file, env, [0]) == [30.0]


def test_settings_and_schedules_reach_sb3():
    given = ("agent.lr=0.01", "agent.schedules.lr.to=0", "agent.schedules.entropy_coef.to=0.4")
    given += ("agent.optimizer=adamw", "agent.adam_beta1=0.5", "agent.kwargs.target_kl=9", "agent.epochs=1")
    with built("agent=sb3_ppo", *SMALL, *given, "network.activation=elu") as trainer:
        rounds(trainer, 2)
        model = trainer.agent.model
    [group] = model.policy.optimizer.param_groups
    assert (group["lr"], model.ent_coef) == pytest.approx((0.0075, 0.1))
    assert (type(model.policy.optimizer), group["betas"][0], model.target_kl) == (torch.optim.AdamW, 0.5, 9)
    assert (model.policy.net_arch, model.policy.activation_fn) == ([8], torch.nn.ELU)


@pytest.mark.parametrize(("ends", "done"), [(False, 0), (True, 1)])
def test_a_time_limit_bootstraps_and_rewards_are_clipped(ends, done):
    task = (f"env.id={PROBES}:Constant-v0", f"env.kwargs.ends={ends}", "agent.clip_reward=0.25")
    with built("agent=sb3_dqn", *SMALL, *task) as trainer:
        rounds(trainer, 3)
        batch = trainer.agent.model.replay_buffer.sample(200)
    assert (batch.dones == done).all() and (batch.rewards == 0.25).all()


@pytest.mark.parametrize("agent", ["sb3_ppo", "sb3_sac"])
@pytest.mark.parametrize("exploration", ["own", "gsde"])
def test_the_policys_spread_is_sb3s(agent, exploration):
    with built(f"agent={agent}", *SMALL, f"agent.exploration={exploration}", "env.id=Pendulum-v1") as trainer:
        obs, policy, sb3 = torch.randn(5, 3), trainer.agent.policy, trainer.agent.sb3
        actor = getattr(sb3, "actor", sb3)
        actor(obs)
        normal = actor.action_dist.distribution
        torch.testing.assert_close(
            policy.scores(policy.inputs({"obs": obs})), torch.cat([normal.mean, normal.stddev], 1)
        )
        greedy, sampled = (evaluate(policy, trainer.eval_env, [0], 5, flag).returns for flag in (False, True))
    assert greedy != sampled


def test_a_stop_waits_for_a_short_rollout_and_cuts_a_long_one(monkeypatch):
    def after(calls):
        count = itertools.count()
        return lambda: next(count) >= calls

    with built("agent=sb3_a2c", *SMALL) as trainer:
        trainer.round(after(2))
        assert trainer.collector.steps == 8
        monkeypatch.setattr(delegate, "GRACE_SECONDS", 0)
        with pytest.raises(Stopped):
            trainer.round(after(2))
        assert trainer.collector.steps == 10


def test_a_blown_up_update_is_named():
    with built("agent=sb3_ppo", *SMALL, "agent.lr=1e30") as trainer, pytest.raises(RunError, match="blew up"):
        rounds(trainer, 5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("agent=sb3_ppo memory=replay", "memory=rollout"),
        ("agent=sb3_dqn memory=prioritized", "memory=replay"),
        ("agent=sb3_dqn agent.exploit=sample", "exploit"),
        ("agent=sb3_ppo network=lstm", "network"),
        ("agent=sb3_ppo pretrain.updates=3", "dataset"),
        ("agent=sb3_ppo network.layer_norm=true", "network.layer_norm"),
        ("agent=sb3_ppo agent.exploration=parameter", "exploration=parameter"),
        ("agent=sb3_ppo agent.exploration=gsde", "continuous"),
        ("agent=sb3_ppo agent.schedules.gamma.to=0.5", "schedules.gamma"),
        ("agent=sb3_ppo agent.kwargs.n_epochs=3", "agent.epochs"),
        ("agent=sb3_ppo agent.kwargs.target_lk=3", "target_kl"),
        ("agent=sb3_ppo agent.policy_kwargs.features_extractor_class=os.system", "BaseFeaturesExtractor"),
        ("agent=sb3_a2c agent.epochs=3", "epochs"),
        ("agent=sb3_a2c agent.batch_size=4", "whole rollout"),
        ("agent=sb3_sac agent.target_every=3", "target_every"),
        ("agent=sb3_sac", "cannot act"),
    ],
)
def test_what_sb3_cannot_honour_is_refused(given, message):
    with pytest.raises(InputError, match=message), built(*SMALL, *given.split()):
        pass


def test_other_plugins_load_without_sb3():
    names = [name for kind in registry.KINDS for name in registry.available(kind) if "sb3" not in name]
    loaded = {source.module for name in names for source in registry.mentioning(name)}
    assert {module for module in loaded if ".sb3." in module} <= {"rlx.plugins.sb3.config"}
