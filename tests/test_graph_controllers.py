"""Controllers that train in a fitted simulator."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graph_runs import (
    GRAPH,
    PHYSICS,
    REWARD,
    controller_settings,
    copy_of_a_fit,
    fit_settings,
    remove_the_users_files,
    tank,
    tiny_controller,
    write_tank,
)
from gymnasium.utils.env_checker import check_env
from helpers import onnx_actions, rounds, write

from rlx.app import launch, playing
from rlx.app.compose import compose
from rlx.core import InputError
from rlx.core.state import capture
from rlx.engine import delegate
from rlx.engine.accelerate import accelerate
from rlx.engine.collector import Episodes
from rlx.graph import GraphConfig, Simulated
from rlx.graph.shipping import ShippedGraph
from rlx.graph.spec import Column
from rlx.graph.world import _familiar
from rlx.nn.tensor_env import TensorEnv
from rlx.testing.contract import built, same_weights


@pytest.fixture
def fit(tmp_path_factory):
    return copy_of_a_fit(tmp_path_factory.getbasetemp())


def test_a_controller_keeps_to_its_limits_in_onnx_and_works_after_every_file_has_gone(fit):
    settings = "env.rate_limit=0.15", "agent.schedules={lr:null,entropy_coef:null}"
    whole, cut = (
        tiny_controller(*settings),
        launch.train(compose(controller_settings(*settings, "steps=64", "run_dir=cut"))),
    )
    remove_the_users_files()
    shutil.rmtree("fit")
    assert same_weights(launch.resume(str(cut.path.rename("moved")), ["steps=128"]), whole)
    summary = whole.summary()
    assert (
        playing.evaluate("controller", [], None, None, False, False, False)["eval_return_mean"]
        == summary["eval_return_mean"]
    )
    low, high = summary["forecast"]["interval"]
    assert low < summary["forecast"]["predicted_return"] < high
    assert summary["forecast"]["logged_return"] == pytest.approx(
        -((tank()["next_level"].reshape(20, 15)[:, :6] - 2) ** 2).sum(1).mean(), rel=1e-4
    )

    inputs = {each.name for each in onnxruntime.InferenceSession(whole.policy_file).get_inputs()}
    assert inputs == {"level", "gain", "state.ts_level", "state.previous", "state.started"}
    previous, level = np.float32([[0.0], [1.0], [1.0]]), np.full((3, 1), 2, np.float32)
    state = {
        "state.ts_level": np.zeros((3, 2), np.float32),
        "state.previous": previous,
        "state.started": np.float32([[1], [1], [0]]),
    }
    outputs = onnx_actions(whole.policy_file, level=level, gain=level / 4, **state)
    assert outputs["valve"][:2, 0].tolist() == pytest.approx([0.1, 0.9])
    assert outputs["valve"][2, 0] < 0.85
    assert outputs["next_state.ts_level"].tolist() == [[0, 2], [0, 2], [2, 2]]


def test_episodes_start_from_the_logs_replay_the_rain_and_are_penalised_only_for_learning(fit):
    logs = tank()
    with built(
        *controller_settings("env.starts=first", "env.penalty=50", "agent.rollout_steps=6")
    ) as trainer:
        first = trainer.collector.collect(lambda: False)["truncated"].argmax(0)
        assert set(first) == set(range(6))
        trainer.collector.obs = TensorEnv.reset(trainer.collector.env, [0])
        trainer.collector.episodes = Episodes(8)
        chunk = trainer.collector.collect(lambda: False)
        assert (trainer.collector.env.config.members, trainer.eval_env.config.members) == ("first", "second")
        returns = list(trainer.collector.episodes.recent)
    assert chunk.keys() & {"obs.level", "obs.rain", "obs.gain", "obs.ts_level"} == {
        "obs.gain",
        "obs.ts_level",
    }
    assert (chunk["truncated"].all(1).tolist(), chunk["terminated"].any()) == ([False] * 5 + [True], False)
    trajectory = np.abs(chunk["obs.gain"][0] - logs["gain"].T).argmin(1)
    np.testing.assert_allclose(
        chunk["obs.ts_level"][0], logs["level"][15 * trajectory].repeat(3, 1), rtol=1e-6
    )
    raw = -((chunk["next_obs.ts_level"][..., -1] - 2) ** 2)
    np.testing.assert_allclose(returns, raw.sum(0), rtol=1e-4)
    np.testing.assert_allclose(chunk["reward"], raw - chunk["penalty"], atol=1e-5)
    assert (chunk["penalty"] > 0).all()


def test_the_edge_of_the_logs_is_outside_them_unless_it_is_a_declared_bound():
    columns = [Column("level", "continuous", low=0), Column("mode", "category", values=(0, 1))]
    logged = np.stack([np.linspace(0, 10, 2001), np.arange(2001) == 0], 1)
    np.testing.assert_allclose(_familiar(columns, logged, is_state=True), [[-0.1, -0.01], [9.99, 1.01]])
    np.testing.assert_allclose(_familiar(columns, logged, is_state=False), [[-0.1, -0.01], [10.1, 1.01]])


def test_a_step_outside_the_logs_costs_a_spread_of_the_reward(fit):
    with built(*controller_settings("env.penalty=2", "agent.rollout_steps=1")) as trainer:
        trainer.collector.env.running.state["level"][:2] = 0.1
        penalty = (
            trainer.collector.collect(lambda: False)["penalty"][0] / ((tank()["next_level"] - 2) ** 2).std()
        )
    assert (penalty[:2] > 2).all()
    assert np.median(penalty[2:]) < 1


def test_it_is_a_plain_gymnasium_env_with_the_reward_files_endings(fit):
    write("ends.py", REWARD + "def get_done(data):\n    return data['rain'] > 0\n")
    env = fit.as_env("valve", "ends.py", horizon=15)
    check_env(env, skip_render_check=True)
    obs, _ = env.reset(seed=3)
    rain = tank()["rain"].reshape(20, 15)[np.abs(tank()["gain"] - obs["gain"]).argmin()]
    ends = [env.step(np.float32([0.5]))[2] for _ in range(rain.argmax() + 1)]
    assert ends == [False] * rain.argmax() + [True]


def test_other_agents_several_controls_and_another_graph_file(fit):
    write("other.yaml", GRAPH.replace("valve: [ts_level, gain]", "valve: [level, rain]"))
    settings = [each for each in controller_settings("agent=sac", "agent.warmup=0") if "epochs" not in each]
    with built(
        *settings, "env.graph=other.yaml", "env.control=[valve,outflow]", "env.allow_unexplored=true"
    ) as trainer:
        rounds(trainer, 1)
        assert [leaf.name for leaf in trainer.collector.env.observations] == ["obs.level", "obs.rain"]
        assert trainer.collector.chunk["action"].shape == (8, 8, 2)


def test_logs_with_no_noise_on_the_action_are_refused():
    logs = tank()
    logs["valve"] = np.full_like(logs["valve"], 0.3)
    write_tank(logs=logs)
    launch.train(compose(fit_settings("run_dir=fit", "steps=10")))
    with pytest.raises(InputError, match="cannot tell what 'valve' does"), built(*controller_settings()):
        pass


def test_a_numpy_function_runs_eagerly_and_says_so(fit):
    write(
        "physics.py", "import numpy as np\n" + PHYSICS.replace("data['level']", "np.asarray(data['level'])")
    )
    with built(*controller_settings("env.graph=graph.yaml")) as trainer:
        rounds(trainer, 1)
        with pytest.raises(InputError, match="'next_level' uses NumPy"):
            accelerate([trainer.collector.step], True, print)
        with pytest.raises(InputError, match="uses NumPy, which ONNX cannot hold"):
            ShippedGraph(trainer.collector.env.simulator, None)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("env.control=valv", "Did you mean 'valve'"),
        ("env.control=rain", "must be a logged node with inputs"),
        ("env.rate_limit=0.05", "less than one notch"),
        ("env.horizon=16", "Set env.horizon=15 or less"),
        ("env.tunable.gain=2", "needs one allowed value"),
        ("env.model=.", "no summary.json"),
    ],
)
def test_a_controller_that_cannot_work_is_refused(fit, setting, message):
    with pytest.raises(InputError, match=message), built(*controller_settings(setting)):
        pass


def test_an_agent_that_steps_the_env_itself_is_penalised_and_resumes_exactly(fit):
    config = GraphConfig(id="graph", model="fit", control="valve", reward="reward.py", num_envs=4)
    first, second = (delegate._Collector(Simulated(config), None, [0]) for _ in range(2))
    action = {"action": np.full((4, 1), 0.5, np.float32)}
    step = first.step(action)
    assert (first.env.penalty > 0).all()
    raw = -((step.next_obs["obs.ts_level"][:, -1] - 2) ** 2)
    np.testing.assert_allclose(step.reward + first.env.penalty, raw, atol=1e-5)
    second.env.restore(capture(first.env))
    np.testing.assert_equal(second.step(action).reward, first.step(action).reward)


def test_a_controller_that_starts_from_weights_is_not_cloned_over():
    given = "env=graph", "env.model=fit", "env.control=valve", "env.reward=reward.py", "init_from=run"
    assert compose(list(given)).config["pretrain"]["updates"] == 0
    assert compose([*given, "pretrain.updates=7"]).config["pretrain"]["updates"] == 7


def test_a_key_that_is_left_out_is_named():
    with pytest.raises(InputError, match=r"Add env\.control=VALUE"):
        compose(["env=graph", "env.model=fit", "env.reward=reward.py"])


def test_logs_of_single_steps_and_a_node_called_step():
    logs = tank()
    logs["step"] = logs.pop("gain").repeat(15, 0)
    del logs["index"]
    write_tank(GRAPH.replace("gain", "step") + "    outflow: {step_input: true}\n", logs)
    write("reward.py", REWARD + "def get_done(data):\n    return data['rain'] > 0\n")
    write("other.yaml", Path("graph.yaml").read_text().replace("[ts_level, step]", "[level]"))
    with built(*fit_settings()) as trainer:
        simulator = trainer.agent.simulator
    assert {"step", "#step"} <= ShippedGraph(simulator, None).example(simulator).keys()
    env = simulator.as_env("valve", "reward.py", graph="other.yaml").env
    shown = env.demonstrations()
    assert (env.time_limit, shown["truncated"].all()) == (1, True)
    np.testing.assert_equal(shown["terminated"], logs["rain"][:, 0] > 0)
    np.testing.assert_allclose(shown["next_obs.level"], logs["next_level"], rtol=1e-6)


def test_a_noiseless_switch_is_refused_too():
    logs = tank()
    logs["valve"] = 1.0 * (logs["level"] > 2)
    plain = GRAPH.replace("[ts_level, gain]", "[level]").replace("discrete", "continuous")
    write_tank(plain.replace(", num: 11", "") + "  metric_nodes: [valve]\n", logs)
    with built(*fit_settings("agent.lr=3e-2", "steps=200")) as trainer:
        rounds(trainer, 8)
        assert trainer.agent.validate()["return"] == pytest.approx(-trainer.agent.best[0].mean().item())
        with pytest.raises(InputError, match="cannot tell what 'valve' does"):
            trainer.agent.simulator.as_env("valve", "reward.py", training=True)
