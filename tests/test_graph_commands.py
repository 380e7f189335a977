"""The reports, and `rlx eval`, `export` and `optimize`, on fits and controllers."""

import contextlib
import csv
import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from graph_runs import GRAPH, controller_settings, fit_settings, tank, tiny_controller, tiny_fit, write_tank
from helpers import onnx_actions, write
from scipy import stats
from typer.testing import CliRunner

import rlx
from rlx.app import plan, policies
from rlx.app.cli import app
from rlx.app.compose import compose
from rlx.app.graphs import fresh, measures, optimizing, reports, responses
from rlx.app.graphs.scoring import Scorer, logged_starts
from rlx.app.graphs.validation import Validation
from rlx.app.stored import open_to_play
from rlx.core.errors import InputError
from rlx.engine.assembly import make_agent
from rlx.graph import Process, Simulator
from rlx.graph.model import Shape
from rlx.graph.spec import Column

ODD = "=<b>x</b>"
NETWORK = {
    "": {"_target_": "mlp", "hidden": [4], "activation": "tanh", "init": "orthogonal", "layer_norm": False}
}


@pytest.fixture(scope="module")
def _made(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("tank")):
        tiny_fit()
        tiny_controller("env.rate_limit=0.1")
    return folder


@pytest.fixture
def runs(_made):
    shutil.copytree(_made, ".", dirs_exist_ok=True)


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout


def unfitted(graph, logs):
    """A simulator with random weights."""
    write_tank(graph, logs)
    torch.manual_seed(0)
    return Simulator(Process.read(Path("graph.yaml"), [Path("logs.npz")]), NETWORK, Shape(4, 1, True))


def test_the_measures_of_a_number_are_scipys():
    rng, column = np.random.default_rng(0), Column("x", "continuous")
    logged, samples = rng.normal(size=50), rng.normal(1, 2, (8, 50))
    log_prob = measures.log_prob_of_samples(column, logged, samples, 0)
    normal = stats.norm(samples.mean(0), samples.std(0, ddof=1))
    assert measures.measure(
        column, logged, logged + np.resize([1, -3], 50), samples, log_prob
    ) == pytest.approx(
        {
            "mae": 2,
            "mse": 5,
            "log_likelihood": normal.logpdf(logged).mean(),
            "wasserstein": stats.wasserstein_distance(samples.ravel(), logged),
        }
    )
    on_a_grid = measures.log_prob_of_samples(column, logged, samples, 0.5)
    assert np.exp(on_a_grid) == pytest.approx(normal.cdf(logged + 0.25) - normal.cdf(logged - 0.25))


def test_a_categorys_measures_ignore_how_its_values_are_numbered():
    column = Column("x", "category", values=(0, 1, 100))
    logged, held = np.float32([0, 0, 1, 100]), np.float32([0, 0, 1, 1])
    log_prob = measures.log_prob_of_holding(column, logged, held, np.zeros(4, int), 0)
    likelihood = np.log([0.75, 0.75, 0.75, 0.125]).mean()
    assert measures.measure(column, logged, held, held[None], log_prob) == pytest.approx(
        {"mae": 0.25, "mse": 0.25, "log_likelihood": likelihood, "wasserstein": 0.25}
    )


def test_one_step_is_scored_by_the_other_halfs_members_on_complete_rows():
    logs = tank()
    logs["outflow"][7::20] = np.nan
    simulator = unfitted(GRAPH, logs)
    found = reports.write_fit_report(simulator, Path("report.html"))
    assert list(found["nodes"]) == ["valve", "outflow"]
    json.dumps(found, allow_nan=False)

    logged, given = logs["outflow"][:, 0], {name: logs[name] for name in ("level", "valve", "rain")}
    given["gain"] = logs["gain"].repeat(15, 0)
    first, second = (simulator.step(given, members=half)["outflow"][:, 0] for half in ("first", "second"))
    errors, changes = (
        np.where(simulator.process.recording.half, first, second) - logged,
        np.roll(logged, 1) - logged,
    )
    counts = ~np.isnan(changes) & (np.arange(300) % 15 > 0)
    errors, changes, step = errors[counts], changes[counts], found["nodes"]["outflow"][0]["one_step"]
    assert step["rows"] == counts.sum()
    assert (step["mae"], step["mse"]) == pytest.approx((np.abs(errors).mean(), (errors**2).mean()), rel=1e-5)
    assert step["baseline"] == pytest.approx(
        {
            "mae": np.abs(changes).mean(),
            "mse": (changes**2).mean(),
            "log_likelihood": stats.norm.logpdf(changes, 0, np.sqrt((changes**2).mean())).mean(),
            "wasserstein": stats.wasserstein_distance(logged[counts], logged[counts] + changes),
        },
        rel=1e-4,
    )


def test_rollouts_replay_decisions_and_stop_at_gaps_and_ends():
    logs = tank(trajectories=4, steps=10)
    logs["valve"][4] = np.nan
    graph = GRAPH.replace("  tunable:", "  metric_nodes: [next_level, valve]\n  tunable:")
    found = Validation(unfitted(graph, logs)).metrics()
    pairs = [(a, b) for a in range(40) for b in range(a, a // 10 * 10 + 10) if not a <= 4 <= b]
    held = np.mean([abs(logs["next_level"][b] - logs["level"][a]) for a, b in pairs])
    rollout = found["nodes"]["next_level"][0]["rollout"]
    assert (found["rollout_steps"], rollout["rows"]) == (10, len(pairs))
    assert rollout["baseline"]["mae"] == pytest.approx(held, rel=1e-5)
    assert rollout["mae"] < 1e-5  # The physics is exact, and the outflow is replayed.
    assert found["nodes"]["valve"][0]["rollout"]["mae"] > 0.05


def test_a_response_curve_is_the_mean_prediction_with_one_input_swept(monkeypatch):
    logs = tank(trajectories=2, steps=12)
    simulator = unfitted(GRAPH, logs)
    monkeypatch.setattr(responses, "chart", lambda x, y, curves, **_: (x, curves))
    [curve] = dict(responses.responses(Validation(simulator))["outflow"])["level.level_m"]
    given = {"valve": logs["valve"], "rain": logs["rain"], "gain": logs["gain"].repeat(12, 0)}
    expected = [simulator.step(given | {"level": np.full((24, 1), x)})["outflow"].mean() for x in curve.x]
    assert curve.middle == pytest.approx(expected, rel=1e-5)
    assert (curve.band[0] < curve.middle).all() and (curve.middle < curve.band[1]).all()


def test_a_fit_prints_its_scores_and_is_tested_on_new_logs(runs):
    stored, own_report = rlx.load("fit").summary["fit"], Path("fit/report.html").read_bytes()
    assert f"{stored['nodes']['outflow'][0]['one_step']['mae']:.4g}" in run("eval fit")
    np.savez("a.npz", **tank(1, 30))
    np.savez("b.npz", **tank(2, 5))
    before = set(Path().iterdir())
    found = json.loads(run("eval fit --data a.npz --data b.npz --json"))
    assert (found["fit"]["held_out"], found["fit"]["rollout_steps"]) == (False, 30)
    assert found["fit"]["nodes"]["outflow"][0]["one_step"]["rows"] == 37
    assert "a.npz, b.npz" in Path("fit/eval-a.html").read_text()
    assert set(Path().iterdir()) == before and Path("fit/report.html").read_bytes() == own_report


def test_a_controller_acts_on_logs_and_in_python_as_its_onnx_file_does(runs):
    logs = tank(2, 6)
    np.savez("new.npz", **logs | {"index": [4, 12]})
    found = json.loads(run("eval controller --data new.npz -o out/new.html --json"))
    with Path("out/new-actions.csv").open(encoding="utf-8-sig") as file:
        table = [float(row["valve.opening (controller)"]) for row in csv.DictReader(file)]
    controller, widths = (
        rlx.load("controller"),
        {"state.ts_level": 2, "state.previous": 1, "state.started": 1},
    )
    for row in range(12):
        if row in (0, 4):
            state = {name: np.zeros((1, width), np.float32) for name, width in widths.items()}
            controller.reset()
        given = {"level": np.float32(logs["level"][[row]]), "gain": np.float32(logs["gain"][[int(row >= 4)]])}
        outputs = onnx_actions("controller/policy.onnx", **given, **state)
        state = {name: outputs[f"next_{name}"] for name in state}
        acted = controller.act({name: values.item() for name, values in given.items()})
        assert [table[row], *acted["valve"]] == pytest.approx([outputs["valve"].item()] * 2)
    assert found["actions"]["valve"][0]["difference"] == pytest.approx(
        np.abs(table - logs["valve"][:, 0]).mean()
    )
    with pytest.raises(InputError, match="'level': 1"):
        controller.act({"level": 1.0})


def test_a_controllers_forecast_is_in_its_report_and_in_eval(runs):
    stored = rlx.load("controller").summary["forecast"]
    assert f"Predicted return {stored['predicted_return']:,.1f}" in run("eval controller")
    page = Path("controller/report.html").read_text()
    for value in (stored["predicted_return"], *stored["interval"], *stored["member_returns"]):
        assert f"{value:.4g}" in page


def test_names_and_labels_stay_text_in_pages_and_spreadsheets():
    rng = np.random.default_rng(0)
    rows = [f"{rng.normal()},{rng.choice([ODD, 'off'])}" for _ in range(60)]
    write("logs.csv", "\n".join([f"{ODD},mode", *rows]))
    write("reward.py", "def reward(data):\n    return data['x']\n")
    graph = {
        "graph": {"mode": ["x"], "next_x": ["x", "mode"]},
        "columns": [
            {ODD: {"dim": "x", "type": "continuous"}},
            {"mode": {"dim": "mode", "type": "category", "values": [ODD, "off"]}},
        ],
    }
    write("graph.yaml", json.dumps({"metadata": graph}))
    files = [Path("logs.csv")]
    simulator = Simulator(Process.read(Path("graph.yaml"), files), NETWORK, Shape(2, 1, True))
    reports.write_fit_report(simulator, Path("fit.html"))
    env = simulator.as_env("mode", "reward.py", horizon=3).env
    chosen = plan.check(compose(controller_settings("env.control=mode")).config)
    agent = make_agent(chosen.agent, chosen.network, env, {}, 0)
    loaded = SimpleNamespace(env=env, agent=agent, checkpoint=SimpleNamespace(step=0))
    fresh.check_controller(loaded, files, Path("actions.html"), Path("actions.csv"))
    for page in (Path("fit.html").read_text(), Path("actions.html").read_text()):
        assert "<b>" not in page and "&lt;b&gt;x" in page
    with Path("actions.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert f"'{ODD}" in cells and not any(cell.startswith("=") for cell in cells)


def test_a_graph_and_a_node_are_exported_from_either_kind_of_run(runs):
    Path("fit/graph.onnx").unlink()
    assert run("export fit").strip() == str(Path("fit/graph.onnx"))
    assert run("export controller --node outflow").strip() == str(Path("controller/node-outflow.onnx"))
    given = {"level": np.float32([[2], [3]]), "valve": np.float32([[0.5], [0.1]])}
    expected = Simulator.load("fit").step(given | {"rain": [[0], [0]], "gain": [[0.5], [0.5]]})["outflow"]
    assert onnx_actions("controller/node-outflow.onnx", **given)["outflow"] == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval fit --video", "Remove --video"),
        ("eval fit --checkpoint last", "Remove --checkpoint"),
        ("eval fit -o x.html", "goes with --data"),
        ("eval fit --data logs.npz -o fit/report.html", "own report"),
        ("eval fit --data logs.npz -o logs.npz", r"must end in \.html"),
        ("eval fit --data absent.csv", "no file of logs"),
        ("eval controller --data x-actions.csv -o x.html", "written over"),
        ("eval controller --video", "no pictures"),
        ("record fit", "has no policy"),
        ("export fit --checkpoint last", "Remove --checkpoint"),
        ("export fit --node outflo", "Did you mean 'outflow'"),
        ("export controller --graph --node outflow", "not both"),
        ("optimize fit", "--reward"),
        ("optimize fit --reward reward.py --horizon 16", "Lower --horizon"),
        (f"describe {shlex.join(fit_settings())}", "rlx describe GRAPH"),
    ],
)
def test_what_does_not_suit_a_run_is_refused(runs, line, message):
    with pytest.raises(InputError, match=message):
        run(line)


def test_a_fit_does_not_act(runs):
    with pytest.raises(InputError, match="has no policy"):
        rlx.load("fit").act({"level": 1})


def test_optimize_finds_the_best_gain_and_its_override_works(runs):
    write("peak.py", "def reward(data):\n    return -(data['gain'] - 0.3) ** 2\n")
    printed = run("optimize fit --reward peak.py --trials 40 --horizon 3")
    found = json.loads(Path("fit/optimize.json").read_text())
    [best] = found["tunable"]["gain"]
    assert best == pytest.approx(0.3, abs=0.03) and len(found["trials"]) == 40
    assert found["return"] == pytest.approx(-3 * (best - 0.3) ** 2, abs=1e-6)
    assert found["logged_values_return"] == pytest.approx(-3 * ((tank()["gain"] - 0.3) ** 2).mean(), rel=0.03)
    assert "Beware" not in printed
    override = printed.split()[-1]
    scored = json.loads(run(f"eval controller {override} env.reward=peak.py --json"))
    assert scored["eval_return_mean"] == pytest.approx(-6 * (best - 0.3) ** 2, abs=1e-6)


def test_candidates_share_their_episodes_and_a_controller_earns_what_it_does_in_its_env(runs):
    with policies.opened(open_to_play("controller", ["eval.num_envs=512"], 512, False), None) as loaded:
        world, own = loaded.env.world, loaded.score().returns
        deciding = loaded.agent.policy, world.controls
        scorer = Scorer(loaded.env.simulator, Path("reward.py"), world.start_rows, world.horizon, deciding)
        [controlled] = scorer.returns([{}], 500, "second", 0)
    scorer.controller = None
    one, other, again = scorer.returns([{}, {"gain": np.ones(1)}, {}], 50, "second", 0)
    assert one == pytest.approx(again) and one != pytest.approx(other)
    assert controlled.mean() == pytest.approx(np.mean(own), abs=4 * stats.sem(own))
    found = json.loads(run("optimize controller --trials 2 --horizon 2 --json"))
    assert found["horizon"] == 2 and found["reward"].startswith("controller")


def test_grids_and_categories_are_searched_in_a_graph_with_no_controller():
    graph = """
metadata:
  graph: {next_level: [level, gain]}
  columns:
  - level: {dim: level, type: continuous}
  - k: {dim: gain, type: discrete, min: 0, max: 1, num: 3}
  - kind: {dim: gain, type: category, values: [3, 7]}
  tunable: [gain]
"""
    logs = {name: tank(4, 5)[name] for name in ("level", "index")}
    simulator = unfitted(graph, logs | {"gain": [[0, 3], [0, 7], [0.5, 3], [0.5, 7]]})
    write("reward.py", "def reward(data):\n    return data['gain'].sum(1)\n")
    found = optimizing.optimize(
        Scorer(simulator, Path("reward.py"), *logged_starts(simulator, None)), 24, 0, "second"
    )
    assert found["override"] == "env.tunable={gain:[1.0,7.0]}" and found["return"] == 4 * 8
    assert [column["outside"] for column in found["columns"]] == [True, False]
    assert {trial["tunable"]["gain"][0] for trial in found["trials"]} == {0, 0.5, 1}
