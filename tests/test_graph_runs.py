"""Fits and controllers as runs: storing, resuming, stepping and exporting them."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graph_runs import (
    GRAPH,
    PHYSICS,
    QUICK,
    REWARD,
    SMALL_CONTROLLER,
    SMALL_FIT,
    controller_settings,
    fit_settings,
    tank,
    tiny_controller,
    tiny_fit,
    write_tank,
)
from gymnasium.utils.env_checker import check_env
from helpers import ROOT, client, onnx_actions, rlx, rounds, summaries, write

from rlx.app import launch, playing
from rlx.app.compose import compose
from rlx.core import InputError
from rlx.core.state import capture
from rlx.engine import delegate
from rlx.engine.accelerate import accelerate
from rlx.engine.collector import Episodes
from rlx.graph import GraphConfig, LoggedProcess, Simulated, Simulator
from rlx.graph.shipping import ShippedGraph
from rlx.graph.spec import Column
from rlx.graph.world import _familiar
from rlx.io.run_folder import RunFolder
from rlx.nn.tensor_env import TensorEnv
from rlx.testing.contract import built, same_weights

CONSTANT = "agent.schedules={lr:null,rollout_coef:null}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    here, folder = Path.cwd(), tmp_path_factory.mktemp("tank")
    os.chdir(folder)
    tiny_fit(CONSTANT, "agent.lr=3e-2", "steps=40")
    os.chdir(here)
    return folder


@pytest.fixture
def fit(made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return Simulator.load("fit")


def remove_the_users_files():
    for name in ("graph.yaml", "logs.npz", "physics.py", "reward.py"):
        Path(name).unlink()


def test_a_fit_resumes_exactly_after_its_files_have_gone(fit):
    cut = launch.train(compose(fit_settings(CONSTANT, "agent.lr=3e-2", "run_dir=cut")))
    remove_the_users_files()
    moved = cut.path.rename("moved")
    assert same_weights(launch.resume(str(moved), ["steps=40"]), RunFolder(Path("fit")))


def test_the_exported_graph_steps_as_a_rollout_does(fit):
    level, gain, rain = np.float32([[1.0], [3.0]]), np.float32([[0.2], [0.9]]), np.float32([[1], [0]])
    rolled = fit.rollout({"level": level}, 4, {"gain": gain, "rain": rain})
    state = {"state.ts_level": np.zeros((2, 2), np.float32), "state.started": np.zeros((2, 1), np.float32)}
    for step in range(4):
        outputs = onnx_actions("fit/graph.onnx", level=level, gain=gain, rain=rain, **state)
        for name in ("valve", "outflow", "next_level"):
            np.testing.assert_allclose(outputs[name], rolled[name][step], atol=1e-5)
        np.testing.assert_allclose(
            outputs["next_level"], level - outputs["outflow"] + 0.1 + 0.2 * rain, atol=1e-5
        )
        level, state = outputs["next_level"], {name: outputs[f"next_{name}"] for name in state}
    np.testing.assert_allclose(state["state.ts_level"], rolled["level"][2:, :, 0].T, atol=1e-5)


def test_nodes_carry_over_and_a_frozen_one_stays(fit):
    write(
        "graph.yaml",
        GRAPH.replace("valve: [ts_level, gain]", "valve: [ts_level]") + "    outflow: {freeze: true}\n",
    )
    with built(*fit_settings("init_from=fit")) as trainer:
        assert trainer.agent.carry_over(fit) == ["outflow"]
        rounds(trainer, 1)
        trainer.agent.validate()
        np.testing.assert_equal(
            capture(trainer.agent.kept.learned["outflow"]), capture(fit.model.learned["outflow"])
        )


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


def test_a_strangers_physics_runs_only_when_trusted(fit):
    write("fit/simulator/code/physics.py", f"open('ran', 'w').close()\n{PHYSICS}")
    with (
        pytest.raises(InputError, match="Python that you have not run before"),
        built(*controller_settings()),
    ):
        pass
    assert not Path("ran").exists()
    Simulator.load("fit", trust=True)
    assert Path("ran").exists()


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_a_strangers_run_cannot_point_at_python_outside_the_checked_folders(fit, monkeypatch):
    write("fit/other.py", "open('ran', 'w').close()")
    edit("fit/simulator/graph.json", "physics.balance", "../../other.balance")
    with pytest.raises(InputError, match="beside the graph file"):
        Simulator.load("fit")

    monkeypatch.syspath_prepend(Path.cwd())
    edit("fit/simulator/model.json", '"_target_": "', '"_target_": "fit.other.')
    Path("fit/summary.json").unlink()
    with pytest.raises(InputError, match="would import fit"):
        Simulator.load("fit/simulator")
    assert not Path("ran").exists()

    config = GraphConfig(id="graph", model="mine", control="valve", reward="fit/other.py", graph="fit/g.yaml")
    given = {"model": "theirs", "reward": b"fit/other.py", "graph": "fit/g.yaml"}
    opened = Simulated.reopened(config, Path("fit"), given)
    assert (opened.model, opened.graph) == ("mine", "fit/simulator")
    assert opened.reward == "fit/simulator/reward/reward.py"

    shutil.rmtree("fit/simulator")
    write("fit/simulator", GRAPH)
    with pytest.raises(InputError, match="damaged"):
        LoggedProcess.reopened(None, Path("fit"), {})


def test_a_fit_that_stopped_early_goes_on_with_a_larger_budget(fit):
    stopped = launch.train(compose(fit_settings("agent.lr=0", "agent.patience=1", "steps=90", CONSTANT)))
    assert stopped.summary()["steps"] == 20
    assert launch.resume(str(stopped.path), ["steps=99"]).summary()["steps"] == 30


def test_a_run_records_the_files_that_a_sweep_knows_it_by(fit):
    assert RunFolder(Path("fit")).summary()["files"] == {
        name: hashlib.sha256(Path(name).read_bytes()).hexdigest()
        for name in ("graph.yaml", "logs.npz", "physics.py")
    }
    write("other.yaml", GRAPH)
    with built(*controller_settings("env.graph=other.yaml")) as trainer:
        files = set(map(str, trainer.collector.env.files))
    assert files >= {"fit/simulator/weights.safetensors", "other.yaml", "physics.py", "reward.py"}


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


def test_a_simulator_of_a_released_format_opens():
    simulator = Simulator.load(ROOT / "tests" / "stored" / "simulator-1", trust=True)
    stepped = simulator.step({"level": [[2.0]], "gain": [[0.5]], "rain": [[1.0]]})
    found = [stepped[name].item() for name in ("valve", "outflow", "next_level")]
    assert found == pytest.approx([0.3, 0.16853, 2.13147], abs=1e-5)


@pytest.mark.slow
def test_fits_sweep_and_show_in_mlflow(fit):
    settings = [each for each in (*QUICK, *SMALL_FIT) if "tracking" not in each]
    shown = rlx(
        "fit", "graph.yaml", "logs.npz", *settings, "agent.lr=0,0.03", "sweep_dir=sweep", "-m", "--jobs", "1"
    )
    assert "agent.lr=0.03" in shown
    scores = {each["swept"]["agent.lr"]: each["eval_return_mean"] for each in summaries("sweep").values()}
    assert scores["0.03"] > scores["0"]
    for summary in summaries("sweep").values():
        assert "eval/nll/outflow" in client().get_run(summary["mlflow_run_id"]).data.metrics
        assert {"report.html", "graph.onnx"} <= {
            each.path for each in client().list_artifacts(summary["mlflow_run_id"])
        }
    again = (
        "fit",
        "graph.yaml",
        "logs.npz",
        *settings,
        "agent.lr=0,0.03",
        "sweep_dir=sweep",
        "-m",
        "--dry-run",
    )
    assert rlx(*again).count("finished") == 2
    np.savez("logs.npz", **tank(noise=0.3))
    assert "finished" not in rlx(*again)


@pytest.mark.slow
def test_the_tutorial_at_a_small_budget(monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "controllers.md").read_text(), re.S)
    setup, graph, fit, train, deploy = (text for _, text in blocks)
    Path("examples").symlink_to(ROOT / "examples")
    subprocess.run(setup.replace("python", sys.executable), shell=True, check=True)
    monkeypatch.chdir("room")
    assert graph == Path("graph.yaml").read_text()
    rlx(*fit.split()[1:], *QUICK, *SMALL_FIT)
    rlx(*train.split()[1:], *QUICK, *SMALL_CONTROLLER)
    exec(deploy, scope := {})
    assert 0 <= scope["power"].item() <= 1


@pytest.mark.slow
def test_a_fit_and_a_controller_compile_and_agree_with_eager(fit):
    for settings in (fit_settings("agent.rollout_coef=1"), controller_settings("pretrain.updates=0")):
        weights = []
        for wanted in (False, True):
            with built(*settings, "agent.adam_eps=1e-3") as trainer:
                assert accelerate(trainer.steps, wanted, print) is wanted
                rounds(trainer, 2)
                weights.append(capture(trainer.agent))
        for name, eager in weights[0].items():
            np.testing.assert_allclose(weights[1][name], eager, rtol=1e-3, atol=1e-4, err_msg=name)
