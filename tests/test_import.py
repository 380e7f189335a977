import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import sb3_envs
import stable_baselines3 as sb3
import torch
import yaml
from helpers import onnx_actions, write
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from typer.testing import CliRunner

from rlx.app import launch
from rlx.app.cli import app
from rlx.app.compose import compose
from rlx.app.importing.experiment import import_experiment
from rlx.app.importing.model import import_model
from rlx.app.plan import check
from rlx.core import InputError, Layout

DRAWN = "sb3_envs:Drawn-v0"
QUIET = ("tracking.enabled=false", "eval.episodes=2")
ON_POLICY, OFF_POLICY = (
    {"n_steps": 8},
    {"learning_starts": 4, "batch_size": 4, "buffer_size": 50, "train_freq": 4},
)
SLOW = pytest.mark.slow


def trained(algorithm, sees="vector", does="lopsided", normalize=None, frames=None, policy=None, **arguments):
    """A model saved as model.zip, with its env."""
    env = DummyVecEnv([lambda: gym.make(DRAWN, sees=sees, does=does)])
    env = normalizer = VecNormalize(env, **normalize) if normalize else env
    env = VecFrameStack(env, frames) if frames else env
    off_policy = issubclass(algorithm, sb3.common.off_policy_algorithm.OffPolicyAlgorithm)
    sizes = OFF_POLICY if off_policy else ON_POLICY | ({} if algorithm is sb3.A2C else {"batch_size": 8})
    name = {"image": "CnnPolicy", "dict": "MultiInputPolicy"}.get(sees, "MlpPolicy")
    keywords = {"net_arch": [8]} | (policy or {})
    model = algorithm(name, env, policy_kwargs=keywords, seed=0, device="cpu", **sizes | arguments).learn(16)
    with torch.no_grad():  # So that actions vary with the observation.
        for weights in model.policy.parameters():
            weights += torch.randn_like(weights) * 0.7 / weights[0].numel() ** 0.5 * (weights.ndim > 1)
        if algorithm is sb3.DQN:  # And so that no action is always the best.
            seen = np.stack([model.observation_space.sample() for _ in range(20)])
            model.q_net.q_net[-1].bias -= model.q_net(torch.as_tensor(seen)).mean(0)
    model.save("model.zip")
    if normalize:
        normalizer.training = False
        normalizer.save("stats.pkl")
    return model, env


def imported(*arguments, sees="vector", does="lopsided", stats=None):
    kwargs = f"env.kwargs={{sees:{sees},does:{does}}}"
    return import_model(Path("model.zip"), [f"env.id={DRAWN}", kwargs, *QUIET, *arguments], stats, True)


OWN_CLIP = {"clip_obs": 1.2, "epsilon": 30.0}
SDE = {"use_sde": True, "sde_sample_freq": 2}
MODELS = {
    "ppo normalised": (sb3.PPO, {"normalize": OWN_CLIP}),
    "sac rescaled": (sb3.SAC, {"normalize": OWN_CLIP, "ent_coef": "auto_0.2"}),
    "qrdqn": (sb3_contrib.QRDQN, {"does": "discrete", "policy": {"n_quantiles": 5}}),
    "ppo dict": (sb3.PPO, {"sees": "dict", "does": "several", "normalize": {"norm_obs_keys": ["where"]}}),
    "td3": (sb3.TD3, {"normalize": OWN_CLIP, "policy": {"net_arch": {"pi": [8], "qf": [4, 4]}}}),
    "ddpg": (sb3.DDPG, {"normalize": OWN_CLIP}),
    "dqn image": (sb3.DQN, {"sees": "image", "does": "discrete"}),
    "a2c bits": (sb3.A2C, {"does": "bits", "policy": {"activation_fn": torch.nn.LeakyReLU}}),
    "ppo squashed gsde": (sb3.PPO, {"normalize": OWN_CLIP, "policy": {"squash_output": True}} | SDE),
    "tqc gsde": (sb3_contrib.TQC, {"normalize": OWN_CLIP} | SDE),
    "crossq": (sb3_contrib.CrossQ, {"normalize": OWN_CLIP}),
    "trpo own extractor": (
        sb3_contrib.TRPO,
        {
            "policy": {
                "features_extractor_class": sb3_envs.Narrow,
                "features_extractor_kwargs": {"features_dim": 4},
            }
        },
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[SLOW] * (n >= 2)) for n, name in enumerate(MODELS)]
)
def test_the_onnx_gives_the_actions_of_predict(case):
    algorithm, options = MODELS[case]
    model, env = trained(algorithm, **options)
    task = {key: options[key] for key in ("sees", "does") if key in options}
    run = imported(stats="stats.pkl" if "normalize" in options else None, **task)
    assert run.config()["agent"]["_target_"] == f"sb3_{case.split()[0]}"

    space = sb3_envs.OBSERVATIONS[options.get("sees", "vector")]()
    space.seed(1)
    leaves = Layout(space, "obs").stack([space.sample() for _ in range(100)])
    obs = leaves.get("obs", {name.removeprefix("obs."): values for name, values in leaves.items()})
    wanted, _ = model.predict(env.normalize_obs(obs) if "normalize" in options else obs, deterministic=True)
    assert len(np.unique(wanted, axis=0)) > 1
    np.testing.assert_allclose(
        onnx_actions(run.policy_file, **leaves)["action"], wanted, rtol=1e-5, atol=1e-5
    )


def test_an_imported_run_opens_with_no_pickle_and_trains_on(monkeypatch):
    model, _ = trained(sb3.PPO, normalize=OWN_CLIP, clip_range=0.3, target_kl=0.5, ent_coef=0.01)
    run = imported(stats="stats.pkl")
    agent = run.config()["agent"]
    assert (agent["clip"], agent["entropy_coef"], agent["kwargs"]) == (0.3, 0.01, {"target_kl": 0.5})
    assert not [path for path in run.path.rglob("*") if path.suffix in (".zip", ".pkl", ".pth")]
    Path("model.zip").unlink()
    for command in (["eval", "latest"], ["export", "latest", "-o", "again.onnx"]):
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert run.summary()["steps"] == model.num_timesteps == 16
    assert launch.resume(str(run.path), ["steps=32"]).summary()["steps"] == 32


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_nothing_is_unpickled_without_trust():
    trained(sb3.A2C)
    Path("stats.pkl").write_bytes(pickle.dumps(Marker()))
    arguments = ["import", "model.zip", "--vecnormalize", "stats.pkl", f"env.id={DRAWN}"]
    assert "pickles" in str(CliRunner().invoke(app, arguments).exception)
    assert not Path("ran").exists()
    assert "VecNormalize.save" in str(CliRunner().invoke(app, [*arguments, "--trust"]).exception)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("algorithm", "options", "given", "message"),
    [
        (sb3.PPO, {"normalize": OWN_CLIP}, {}, "--vecnormalize FILE"),
        (sb3.SAC, {"normalize": OWN_CLIP}, {}, "--vecnormalize FILE"),
        (sb3.PPO, {"frames": 3}, {}, "frame_stack"),
        (sb3.PPO, {}, {"does": "discrete"}, "The model acts in"),
        (sb3.PPO, {"policy": {"activation_fn": lambda: torch.nn.ELU(0.5)}}, {}, "activation_fn"),
        (sb3_contrib.RecurrentPPO, None, {}, "recurrent"),
    ],
)
def test_a_model_that_would_act_wrongly_is_refused(algorithm, options, given, message):
    if options is None:
        algorithm("MlpLstmPolicy", gym.make(DRAWN), policy_kwargs={"lstm_hidden_size": 4}).save("model.zip")
    else:
        trained(algorithm, **options)
    with pytest.raises(InputError, match=message):
        imported(**given)
    assert not Path("outputs").exists()


def test_a_file_that_is_no_model_is_refused():
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(InputError, match="cannot be read as a Stable-Baselines3 model"):
        imported()


def test_a_zoo_folder_brings_its_env_statistics_and_frame_stack():
    model, env = trained(sb3.PPO, normalize=OWN_CLIP, frames=2)
    settings = OrderedDict(frame_stack=2, learning_rate="lin_3e-4", normalize=True, policy="MlpPolicy")
    write("ppo/Drawn-v0_1/Drawn-v0/config.yml", yaml.dump(settings))
    write("ppo/Drawn-v0_1/Drawn-v0/args.yml", yaml.dump(OrderedDict(algo="ppo", env=DRAWN, env_kwargs=None)))
    Path("model.zip").rename("ppo/Drawn-v0_1/Drawn-v0.zip")
    with pytest.raises(InputError, match="VecNormalize"):
        import_model(Path("ppo/Drawn-v0_1"), QUIET, None, True)
    Path("stats.pkl").rename("ppo/Drawn-v0_1/Drawn-v0/vecnormalize.pkl")
    run = import_model(Path("ppo/Drawn-v0_1"), QUIET, None, True)

    env.reset()
    first = env.get_original_obs()
    stacked = env.step(np.float32([[1, 2]]))[0]
    found = onnx_actions(run.policy_file, obs=np.stack([first, env.get_original_obs()], 1))["action"]
    np.testing.assert_allclose(found, model.predict(stacked, deterministic=True)[0], atol=1e-5)
    assert run.config()["agent"]["schedules"]["lr"]["to"] == 0


HYPERPARAMETERS = """
atari:
  env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]
  frame_stack: 4
  policy: CnnPolicy
  n_timesteps: !!float 1e7
Acrobot-v1: &shared
  n_envs: 4
  n_timesteps: !!float 2e5
  policy: MlpPolicy
  n_steps: 32
  learning_rate: lin_3e-4
  ent_coef: 1e-2
CartPole-v1:
  <<: *shared
  n_steps: 64
  target_kl: 0.03
  normalize: "{'norm_obs': False, 'norm_reward': True}"
  callback: my.Callback
  policy_kwargs: "dict(activation_fn=nn.ReLU, ortho_init=False,
                       net_arch=[dict(pi=[32], vf=[48])], log_std_init=open('ran', 'w'))"
"""


def experiment(text, name, env_id, sb3_agent):
    write(name, text)
    path = import_experiment(Path(name), [f"env.id={env_id}"], None, sb3_agent, None)
    return check(compose([f"experiment={path.stem}"]).config).as_dict(), path.read_text()


@pytest.mark.parametrize("sb3_agent", [False, True])
def test_a_zoo_entry_becomes_an_experiment(sb3_agent, capsys):
    config, text = experiment(HYPERPARAMETERS, "ppo.yml", "CartPole-v1", sb3_agent)
    agent, network = config["agent"], config["network"]
    assert agent["_target_"] == ("sb3_ppo" if sb3_agent else "ppo")
    assert (config["steps"], config["env"]["num_envs"], agent["rollout_steps"]) == (200_000, 4, 64)
    assert (agent["lr"], agent["schedules"]["lr"]["to"], agent["entropy_coef"]) == (3e-4, 0, 0.01)
    assert (agent["normalize_obs"], agent["normalize_reward"]) == (False, True)
    assert (network["hidden"], network["activation"], network["init"]) == ([32], "relu", "uniform")
    lost = "".join(line for line in text.splitlines() if "Not carried over" in line)
    assert "callback" in lost and "log_std_init" in lost and not Path("ran").exists()
    assert ("net_arch.vf" in lost) is not sb3_agent
    if sb3_agent:
        assert (agent["kwargs"], agent["policy_kwargs"]) == ({"target_kl": 0.03}, {"net_arch": {"vf": [48]}})
    with pytest.raises(InputError, match="--output"):
        experiment(HYPERPARAMETERS, "ppo.yml", "CartPole-v1", sb3_agent)


def test_rlxs_own_agent_gets_sb3s_defaults_where_the_entry_is_silent():
    entry = "CartPole-v1: {train_freq: [8, step], gradient_steps: -1, n_envs: 2, exploration_final_eps: 0.04}"
    config, _ = experiment(entry, "dqn.yml", "CartPole-v1", False)
    agent = config["agent"]
    assert (agent["double"], agent["n_step"], agent["lr"], agent["target_every"]) == (False, 1, 1e-4, 10_000)
    assert (agent["rollout_steps"], agent["updates"], config["network"]["hidden"]) == (8, 16, [64, 64])
    assert (agent["schedules"]["epsilon"]["to"], agent["schedules"]["epsilon"]["over"]) == (0.04, 0.1)


def test_ornstein_uhlenbeck_noise_keeps_its_time_scale():
    entry = "Pendulum-v1: {noise_type: ornstein-uhlenbeck, noise_std: 0.5, train_freq: [1, episode]}"
    config, text = experiment(entry, "ddpg.yml", "Pendulum-v1", False)
    agent = config["agent"]
    assert (agent["exploration"], agent["noise"], agent["noise_theta"]) == ("ou", 0.05, 0.0015)
    assert config["network"]["hidden"] == [400, 300] and "Not carried over: train_freq" in text


def test_an_atari_game_takes_the_atari_entry():
    config, text = experiment(HYPERPARAMETERS, "ppo.yml", "PongNoFrameskip-v4", True)
    assert (config["env"]["_target_"], config["env"]["frame_stack"]) == ("atari", 4)
    assert (config["network"]["_target_"], config["network"]["hidden"]) == ("cnn", [])
    assert config["agent"]["clip_reward"] == 1 and "terminal_on_life_loss" in text
    with pytest.raises(InputError, match="Did you mean 'CartPole-v1'"):
        experiment(HYPERPARAMETERS, "ppo.yml", "CartPole-v0", True)
