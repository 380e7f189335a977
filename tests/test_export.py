import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
import torch
from helpers import PROBES, ROOT, forked, onnx_actions, small, train

from rlx.app import policies
from rlx.app.stored import open_run
from rlx.core import RunError
from rlx.engine.checkpoints import Checkpoints
from rlx.io.onnx_export import export
from rlx.nn.shipped import ShippedPolicy
from rlx.testing.contract import built, onnx_returns


def opened(run, which=None):
    return policies.opened(open_run(str(run.path), [], (), "", False), which)


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_pendulum_gives_torques_from_raw_observations(agent):
    run = train(agent, "env.id=Pendulum-v1", "agent.normalize_obs=true", "agent.lr=0.05")
    obs = np.random.default_rng(0).uniform([-1, -1, -8], [1, 1, 8], (500, 3)).astype(np.float32)
    torques = onnx_actions(run.policy_file, obs=obs)["action"]
    weights = Checkpoints(run.checkpoints).find("best").weights()
    mean, var = (weights[f"policy.inputs.leaves.0.normalizer.{name}"] for name in ("mean", "var"))
    with opened(run) as loaded, torch.no_grad():
        normalised = torch.tensor((obs - mean) / np.sqrt(var + 1e-8)).float().clamp(-10, 10)
        unit = loaded.agent.actor({"obs": normalised})[:, :1]
    np.testing.assert_allclose(torques, 2 * (unit.tanh() if agent == "sac" else unit.clamp(-1, 1)), atol=1e-4)
    assert 1 < np.abs(torques).max() <= 2


@pytest.mark.parametrize(
    ("agent", "obs", "action"),
    [
        ("ppo", "offset", "offset"),
        ("dqn", "offset", "offset"),
        ("ppo", "grid", "grid"),
        ("ppo", "double", "double"),
        ("sac", "double", "double"),
        ("ppo", "uneven", "uneven"),
        ("ppo", "bits", "bits"),
        ("ppo", "scalar", "scalar"),
        ("ppo", "integer", "integer"),
        ("ppo", "unbounded", "unbounded"),
        ("ppo", "nested", "nested"),
        ("dqn", "large", "discrete"),
        ("sac", "camera", "vector"),
    ],
)
def test_unusual_spaces_train_and_export(agent, obs, action):
    run = train(
        agent, "env.id=odd_envs:Spaces-v0", f"env.kwargs={{obs:{obs},action:{action}}}", "env.num_envs=2"
    )
    summary, env = run.summary(), gym.make("odd_envs:Spaces-v0", obs=obs, action=action)
    returns = onnx_returns(run.policy_file, env, [summary["eval_seed"], summary["eval_seed"] + 1])
    assert np.mean(returns) == pytest.approx(summary["eval_return_mean"], rel=1e-4, abs=1e-5)


def test_an_observation_that_never_changes_is_normalised_without_a_nan():
    run = train("ppo", f"env.id={PROBES}:Constant-v0", "env.kwargs.continuous=true")
    assert np.isfinite(onnx_actions(run.policy_file, obs=np.float32([[1], [0]]))["action"]).all()


def test_the_file_is_named_described_and_self_contained():
    run = train("dqn", "env.id=Blackjack-v1", "env.kwargs.natural=true")
    model = onnx.load(run.policy_file)
    assert [value.name for value in model.graph.input] == ["obs.0", "obs.1", "obs.2"]
    assert [value.name for value in model.graph.output] == ["action"]
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata["rlx.run_id"] == run.summary()["id"]
    assert metadata["rlx.env"]["kwargs"] == {"natural": True}
    assert metadata["rlx.spaces"]["observations"]["obs.0"]["high"] == 31
    assert list(run.path.glob("*onnx*")) == [run.policy_file]
    assert not any(text in run.policy_file.read_bytes() for text in (bytes(ROOT), b"site-packages"))
    assert onnx_actions(run.policy_file, **{f"obs.{i}": [1] * 7 for i in range(3)})["action"].shape == (7,)


@pytest.mark.parametrize(
    ("obs", "setting", "layout", "channels"),
    [
        ("hwc", "auto", "hwc", 3),
        ("chw", "auto", "chw", 3),
        ("deep", "auto", "hwc", 20),
        ("deep", "chw", "chw", 7),
    ],
)
def test_an_images_layout_is_stated_stored_and_can_be_set(obs, setting, layout, channels):
    settings = f"env.kwargs.obs={obs}", f"env.image_layout={setting}", "network=cnn", "network.image_width=8"
    run = train("ppo", "env.id=odd_envs:Spaces-v0", *settings)
    assert f"an image in {layout.upper()} order" in run.log_file.read_text()
    assert run.config()["env"]["image_layout"] == {"obs": layout}
    with opened(run) as loaded:
        assert next(loaded.agent.actor.parameters()).shape[1] == channels


def test_an_early_checkpoint_uses_its_own_normaliser():
    settings = "env.id=Pendulum-v1", "eval.select=last", "agent.lr=0.01"
    early, late = (
        train("ppo", *settings, "steps=32"),
        train("ppo", *settings, "steps=160", "checkpoint.keep=9"),
    )
    shipped = late.policy_file.read_bytes()
    path = Path(forked("export", late.path, "--checkpoint", "32").splitlines()[-1])
    assert path == late.path / "policy-32.onnx"
    assert late.policy_file.read_bytes() == shipped
    obs = np.float32([[0.6, 0.8, 1.0]])
    assert (
        onnx_actions(path, obs=obs)
        == onnx_actions(early.policy_file, obs=obs)
        != onnx_actions(late.policy_file, obs=obs)
    )
    with opened(late, "32") as loaded:
        assert loaded.score().means()["return"] == early.summary()["eval_return_mean"]


@pytest.mark.parametrize("metric", ["return", "is_success"])
def test_the_best_checkpoint_is_the_one_that_ships(metric):
    settings = f"env.id={PROBES}:Match-v0", "agent.lr=0.5", "steps=480", "eval.every=16", "eval.episodes=9"
    run = train("dqn", *settings, f"eval.metric={metric}", "checkpoint.every=null")
    scores = [(row[f"eval/{metric}"], row["step"]) for row, _ in run.read_metrics()]
    metadata = {entry.key: entry.value for entry in onnx.load(run.policy_file).metadata_props}
    assert run.summary()["checkpoint"] == int(metadata["rlx.step"]) == max(scores)[1]
    assert {checkpoint.step for checkpoint in Checkpoints(run.checkpoints).all()} == {max(scores)[1], 480}


class Disagrees(torch.nn.Module):
    def forward(self, scores):
        return scores + (0.02 if torch.onnx.is_in_onnx_export() else 0.01)


def test_a_mismatch_is_an_error_and_leaves_no_file(tmp_path):
    with built(*small("ppo")) as trainer:
        trainer.agent.actor.append(Disagrees())
        with pytest.raises(RunError, match=r"differs from torch's by 0\.01"):
            export(ShippedPolicy(trainer.agent.policy), trainer.collector.obs, {}, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
