"""The graph file, the user's functions, and the commands that show and start a graph."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, write
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from rlx.app import cli
from rlx.core import InputError
from rlx.graph.checks import check
from rlx.graph.functions import load_experts, load_file, load_reward, load_termination
from rlx.graph.loading import load_logs
from rlx.graph.reading import from_json, mermaid, read_graph, to_json
from rlx.graph.spec import Column, History

TANK = """\
metadata:
  graph:
    next_level: [level, outflow, rain]
    outflow: [level, valve]
    valve: [ts_level, gain]
  columns:
  - level_m: {dim: level, type: continuous, min: 0, max: 5e0}
  - opening: {dim: valve, type: discrete, min: 0, max: 1, num: 11}
  - litres:  {dim: outflow, type: continuous, fit: false}
  - raining: {dim: rain, type: category, values: [ON, OFF]}
  - k:       {dim: gain, type: continuous, min: 0, max: 1}
  - spare:   {dim: unused, type: category, values: [2, 5]}
  expert_functions:
    next_level: {node_function: physics.mass_balance}
  tunable: [gain]
  metric_nodes: [outflow]
  nodes:
    level: {ts: 5}
    outflow: {loss_type: smooth_l1, step_input: true}
data: {time: t, period: 5min, missing: [Bad, -9999], where: {mode: AUTO}}
"""


def graph_of(text):
    write("graph.yaml", text)
    return read_graph(Path("graph.yaml"))


@pytest.mark.parametrize(
    "text", [TANK, "\ufeff" + TANK.replace("\n", "\r\n"), TANK.replace("\ndata", "\n  data")]
)
def test_a_graph_file_is_read_in_full(text):
    graph = graph_of(text)
    assert list(graph.nodes) == ["level", "rain", "gain", "unused", "valve", "outflow", "next_level"]
    assert (graph.states, graph.externals) == (["level"], ["rain", "gain", "unused"])
    assert graph.histories == {"ts_level": History("level", 5, 5)}
    assert graph.columns("next_level") == (Column("level_m", "continuous", 0, 5),)
    assert graph.columns("rain") == (Column("raining", "category", values=(0, 1), labels=("ON", "OFF")),)
    assert graph.columns("valve")[0].num == 11 and graph.columns("unused")[0].values == (2, 5)
    outflow = graph.nodes["outflow"]
    assert (outflow.loss, outflow.step_input, outflow.columns[0].fit) == ("huber", True, False)
    assert graph.data == {
        "time": "t",
        "period": "5min",
        "missing": ["Bad", "-9999"],
        "where": {"mode": ["AUTO"]},
    }
    stored = from_json(json.loads(json.dumps(to_json(graph), sort_keys=True)))
    assert stored == graph and list(stored.nodes) == list(graph.nodes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[ts_level, gain]", "[outflow]", "cycle: (valve -> outflow -> valve|outflow -> valve -> outflow)"),
        ("[level, valve]", "[levl, valve]", "'levl' is an unknown node.*'level'"),
        ("[level, valve]", "[ts_valve]", "'ts_valve' needs a history"),
        ("tunable:", "tuneable:", "Did you mean 'tunable'"),
        ("tunable: [gain]", "tunable: [level]", "'level' cannot be tunable"),
        ("max: 5e0", "mxa: 5", "Did you mean 'max'"),
        ("max: 5e0", "max: -1", "min 0 and max -1"),
        ("num: 11", "num: 1", "opening.num must be a whole number"),
        ("{ts: 5}", "{ts: 5, ts_length: 6}", "ts_length must be a whole number from 1 to 5"),
        ("physics.mass", "../physics.mass", "beside the graph file"),
        ("    valve: [", "    outflow: [", "line 5: 'outflow' is given twice"),
        ("5min", "soon", "data.period must be a length of time"),
    ],
)
def test_a_wrong_graph_file_is_explained(old, new, message):
    with pytest.raises(InputError, match=message):
        graph_of(TANK.replace(old, new, 1))


def test_a_node_may_take_its_own_past_but_not_its_present():
    text = TANK.replace("[ts_level, gain]", "[ts_valve]")
    assert graph_of(text.replace("level: {ts: 5}", "valve: {ts: 3, ts_length: 2}")).needs("valve") == []
    with pytest.raises(InputError, match="cycle: valve -> valve"):
        graph_of(text.replace("level: {ts: 5}", "valve: {ts: 3}"))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@settings(max_examples=40)
@given(
    st.integers(0, 10**6), st.sampled_from([None, [], {}, [[1]], {1: 2}, -1, float("inf"), "", "ts_level"])
)
def test_any_entry_may_be_wrong_without_a_traceback(where, value):
    content = yaml.safe_load(TANK)
    places = list(_places(content))
    parent, key = places[where % len(places)]
    parent[key] = value
    try:
        graph = graph_of(yaml.safe_dump(content))
    except InputError as error:
        assert str(error).startswith("graph.yaml")
    else:
        assert from_json(json.loads(json.dumps(to_json(graph), allow_nan=False))) == graph


NAMES = st.text("ab é=<>'\"/.:,#-1", min_size=1, max_size=4) | st.sampled_from(
    ["on", "null", "~", "1e3", "010"]
)


@settings(max_examples=30)
@given(st.lists(NAMES, min_size=2, max_size=6, unique=True), st.data())
def test_any_graph_is_read_as_it_was_written(names, data):
    """Each node takes some of those before it, and the file lists them in any order and style."""
    inputs = {
        name: data.draw(st.lists(st.sampled_from(names[:at]), min_size=1, unique=True))
        for at, name in enumerate(names)
        if at == 1 or (at and data.draw(st.booleans()))
    }
    inputs[f"next_{names[0]}"] = [names[-1]]
    tops = {name: data.draw(st.lists(st.floats(0, 1e30), min_size=1, max_size=2)) for name in names}
    columns = [
        {name: {"dim": name, "type": "continuous", "max": top}} for name in names for top in tops[name]
    ]
    content = {"graph": dict(data.draw(st.permutations(list(inputs.items())))), "columns": columns}
    style = {"default_flow_style": st.booleans(), "line_break": st.sampled_from(["\n", "\r\n"])}
    style = data.draw(st.fixed_dictionaries(style))
    graph = graph_of(yaml.safe_dump({"metadata": content}, sort_keys=False, allow_unicode=True, **style))

    order = list(graph.nodes)
    assert {name: list(node.inputs) for name, node in graph.nodes.items() if node.inputs} == inputs
    assert all(order.index(each) < order.index(name) for name in inputs for each in inputs[name])
    assert {name: [column.high for column in graph.columns(name)] for name in names} == tops
    assert graph.states == names[:1]
    assert set(graph.externals) == set(names[1:]) - inputs.keys()
    labels = re.findall(r'"(.*?)"', mermaid(graph))
    shown = [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), each.split("<br>")[0]) for each in labels]
    assert shown == [f"{name} [{graph.nodes[name].width}]" for name in order]


@settings(max_examples=40)
@given(st.integers(0, len(TANK)), st.integers(0, 30), st.text(" \t\n:-,[]{}&*!|>'#%?\xa0\0", max_size=2))
def test_any_slip_of_the_editor_is_named_with_its_file(where, cut, typed):
    try:
        graph_of(TANK[:where] + typed + TANK[where + cut :])
    except InputError as error:
        assert str(error).startswith("graph.yaml")


def test_describe_draws_a_graph_and_names_stay_text(capsys):
    chart = mermaid(graph_of(TANK.replace("unused", """'"]<b>'""")))
    assert "<b>" not in chart and chart.count("-->") == 8 and chart.count("next step") == 1
    cli.describe(["graph.yaml"], mermaid=True)
    assert capsys.readouterr().out == chart + "\n"
    cli.describe(["graph.yaml"])
    assert "tunable" in capsys.readouterr().out


FLOW = """\
metadata:
  graph: {flow: [level, valve]}
  columns:
  - level: {dim: level, type: continuous}
  - valve: {dim: valve, type: continuous}
  - flow: {dim: flow, type: continuous}
  expert_functions: {flow: {node_function: my-physics.flow}}
"""


def expert_of(formula, noise=0.0, wrong_row=None):
    level, valve, error = np.random.default_rng(0).uniform(0.1, 2, (3, 400))
    flow = valve * np.sqrt(level) + noise * (error - 1.05) + (np.arange(400) == wrong_row)
    np.savez("logs.npz", level=level, valve=valve, flow=flow)
    lines = [
        "import numpy as np, torch",
        "def flow(d):",
        "    h, v = d['level'], d['valve']",
        f"    return {formula}",
    ]
    write("my-physics.py", "\n".join(lines))
    graph = graph_of(FLOW)
    logs = load_logs(graph, [Path("logs.npz")])
    experts = load_experts(graph, Path(), logs)
    check(graph, logs, experts)
    return experts["flow"]


@pytest.mark.parametrize(
    ("formula", "differentiable"),
    [
        ("v * torch.sqrt(h)", True),
        ("(v * h.sqrt_())[:, 0]", True),
        ("v * np.sqrt(h)", False),
        ("v.astype(float) * h**0.5", False),
        ("torch.from_numpy(v.numpy() * h.numpy() ** 0.5)", False),
    ],
)
def test_an_expert_takes_and_gives_tensors(formula, differentiable):
    expert = expert_of(formula, noise=0.3)
    inputs = {"level": torch.tensor([[4.0]]), "valve": torch.tensor([[3.0]], requires_grad=True)}
    result = expert(inputs)
    assert (result.tolist(), result.dtype, inputs["level"].item()) == ([[6]], torch.float32, 4)
    assert expert.differentiable == result.requires_grad == differentiable
    assert not Path("__pycache__").exists()


def test_a_torch_expert_can_be_traced():
    expert = expert_of("v * torch.sqrt(h)")
    traced = make_fx(lambda h, v: expert({"level": h, "valve": v}))(torch.ones(1, 1), torch.ones(1, 1))
    assert traced(torch.tensor([[9.0]]), torch.tensor([[2.0]])).item() == 6


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("v * h", {"noise": 0.05}, r"logs.npz, row \d+ .*'flow', disagrees"),
        ("v * h**0.5 + 0.3", {"noise": 0.05}, "disagrees"),
        ("v * h**0.5", {"wrong_row": 123}, "row 123 .*agree exactly in 399 of 400"),
        ("v * (h - 0.2) ** 0.5", {}, r"row 2 .*'flow', gives NaN"),
        ("torch.cat([h, v], 1)", {}, r"returns shape \[7, 2\], where it must be \[7, 1\]"),
        ("d['flow']", {}, "reads 'flow', which it is not given"),
        ("1 / 0", {}, r"ZeroDivisionError.*my-physics.py, line 4"),
    ],
)
def test_a_wrong_expert_is_named(formula, options, message):
    with pytest.raises(InputError, match=message):
        expert_of(formula, **options)


def test_a_reward_file_may_have_any_name():
    write(
        "json.py",
        "import json\ndef reward(d): return d['x'] * json.loads('2')\ndef done(d): return d['x'] > 1",
    )
    nodes = {"x": torch.tensor([[1.0], [3.0]])}
    assert load_reward(Path("json.py"))(nodes).tolist() == [2, 6] and sys.modules["json"] is json
    assert load_termination(Path("json.py"))(nodes).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "must define get_reward"),
        ("\ndef get_reward(d) return 1", "line 2"),
        ("from revive.computation import X", "rlx network plugin"),
        ("def get_reward(d): return d['levl']", "reads 'levl'.*Did you mean 'level'"),
        ("def get_reward(d): return d['level'].sum()", r"shape \[\], where it must be \[2, 1\]"),
    ],
)
def test_a_wrong_reward_file_is_explained(text, message):
    write("my-reward.py", text)
    with pytest.raises(InputError, match=message):
        load_reward(Path("my-reward.py"))({"level": torch.ones(2, 1)})


def test_new_graph_writes_files_that_load_and_overwrites_none(capsys):
    rows = [
        f"{n};{1 + n % 10:02}/03/2024;{'AB'[n // 10]};{n},5;{'Bad' if n == 3 else n * 7};"
        + ("on" if n % 3 else "off")
        for n in range(20)
    ]
    write("my logs.csv", "\n".join(["Plant 4", ";When;Line;Level: {m} #1;Valve (%);yes", *rows]))
    cli.new("graph", "my logs.csv")
    assert "Check the guess, '%d/%m/%Y'" in capsys.readouterr().out
    graph = read_graph(Path("graph.yaml"))
    assert graph.data == {"time": "When", "time_format": "%d/%m/%Y", "trajectory": "Line", "missing": ["Bad"]}
    assert graph.nodes["valve"].learned and graph.columns("yes")[0].labels == ("off", "on")
    logs = load_logs(graph, [Path("my logs.csv")])
    assert logs.ends.tolist() == [9, 18]
    nodes = {name: torch.tensor(values) for name, values in logs.values.items()}
    assert load_reward(Path("reward.py"))(nodes)[0] == -((1.5 - 9.5) ** 2)
    Path("graph.yaml").unlink()
    with pytest.raises(InputError, match=r"reward\.py already exists"):
        cli.new("graph", "my logs.csv")
    assert not Path("graph.yaml").exists()


@pytest.mark.parametrize(
    ("name", "file"), [("pendulum", "a.npz"), ("thermal", "a.csv"), ("dosing", "a.parquet")]
)
def test_an_example_loads_and_its_reward_is_that_of_its_process(name, file, monkeypatch):
    monkeypatch.setattr("gymnasium.register", lambda *args, **kwargs: None)
    folder = ROOT / "examples" / name
    process, graph = load_file(folder / "process.py"), read_graph(folder / "graph.yaml")
    vars(process).update(EPISODES=2, ROWS=50, BATCHES=2)
    process.main(Path(file))
    logs = load_logs(graph, [Path(file)])
    check(graph, logs, load_experts(graph, folder, logs))
    env, rng, reward = (
        process.Process(history=True),
        np.random.default_rng(0),
        load_reward(folder / "reward.py"),
    )
    obs, _ = env.reset(seed=0)
    [control] = env.action_space
    assert set(obs) == set(graph.nodes[control].inputs)
    for _ in range(5):
        action = process.logging_controller(obs, rng)
        following, true, *_ = env.step(action)
        nodes = obs | action | {f"next_{key}": value for key, value in following.items()}
        tensors = {key: torch.tensor(value).float().reshape(1, -1) for key, value in nodes.items()}
        assert reward(tensors).item() == pytest.approx(true, abs=1e-3)
        obs = following
