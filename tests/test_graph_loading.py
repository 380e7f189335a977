"""Logs in every format, against arrays that are written out here."""

import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

from rlx.core import InputError
from rlx.graph.loading import load_logs
from rlx.graph.reading import read_graph

NAN = np.nan
GRAPH = """\
metadata:
  graph: {valve: [tank], next_tank: [tank, valve, gain]}
  columns:
  - level: {dim: tank, type: continuous}
  - heat: {dim: tank, type: continuous}
  - state: {dim: valve, type: category, values: [shut, open]}
  - k: {dim: gain, type: continuous}
  tunable: [gain]
data: {trajectory: batch, missing: [Bad, -9999]}
"""
SIMPLE = """\
metadata:
  graph: {next_x: [x, u]}
  columns:
  - x: {dim: x, type: continuous}
  - u: {dim: u, type: category, values: [0, 1]}
"""


def load(graph, *files):
    write("graph.yaml", graph)
    return load_logs(read_graph(Path("graph.yaml")), [Path(file) for file in files])


def from_csv(text, data="{}", graph=SIMPLE):
    write("a.csv", text)
    return load(f"{graph}data: {data}", "a.csv")


def assert_holds(logs, ends, **values):
    assert logs.ends.tolist() == ends
    for name, expected in values.items():
        assert logs.values[name].dtype == np.float32
        np.testing.assert_array_equal(logs.values[name], np.float32(expected).reshape(ends[-1], -1))


@settings(max_examples=15)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_every_format_gives_the_same_logs(lengths, seed):
    rng, ends = np.random.default_rng(seed), np.cumsum(lengths)
    tank = rng.normal(size=(ends[-1], 2)) * 10.0 ** rng.integers(-6, 7, (ends[-1], 2))
    tank[2:][rng.random((ends[-1] - 2, 2)) < 0.3] = NAN
    valve, gain = rng.integers(2, size=ends[-1]), rng.random(len(ends))
    words = np.array(["shut", "open"])[valve]
    np.savez("a.npz", tank=np.nan_to_num(tank, nan=-9999), valve=words, gain=gain, index=ends, other=[1])
    with h5py.File("a.h5", "w") as file:
        file.update(tank=tank, valve=valve.astype(np.int8), gain=gain[:, None], index=ends[:, None] * 1.0)
    batch = np.arange(len(ends)).repeat(lengths)
    table = pd.DataFrame(
        {"heat": tank[:, 1], "level": tank[:, 0], "state": words, "k": gain[batch], "batch": batch}
    )
    table.astype({"state": "category"}).to_parquet("a.parquet")
    delimiter, mark = [";,", ";.", ",.", ",,", "\t,"][seed % 5]
    lines = table.rename(columns=str.upper).to_csv(sep=delimiter, decimal=mark, na_rep=["", "Bad"][seed % 2])
    lines = lines.splitlines()
    for empty in ("", delimiter * 5, " "):
        lines.insert(rng.integers(len(lines) + 1), empty)
    write("a.csv", "\r\n".join(["\ufeffPlant 4, level; March", *lines]))
    kept = np.delete(np.arange(ends[-1]), ends - 1)
    for file in ("a.npz", "a.h5", "a.parquet", "a.csv"):
        expected = {
            "tank": tank[kept],
            "next_tank": tank[kept + 1],
            "valve": valve[kept],
            "gain": gain[batch][kept],
        }
        assert_holds(load(GRAPH, file), np.cumsum(np.subtract(lengths, 1)).tolist(), **expected)


def test_index_done_and_files_end_trajectories():
    x, u = np.arange(6), np.zeros(6)
    np.savez("a.npz", x=x, u=u, index=[4, 6], done=[0, 1, 0, 0, 0, 0])
    np.savez("b.npz", x=[7, 8], u=[0, 0], next_x=[8, 9])
    write("c.csv", "x,u,done\n1,0,FALSE\n2,0,TRUE\n3,0,FALSE\n4,0,FALSE")
    logs = load(SIMPLE, "a.npz", "b.npz", "c.csv")
    assert_holds(logs, [1, 2, 3, 4, 5, 6, 7], x=[0, 2, 4, 7, 8, 1, 3], next_x=[1, 3, 5, 8, 9, 2, 4])


def test_the_next_history_is_padded_within_its_trajectory():
    np.savez("a.npz", x=[1, 2, 3, 4, 7, 8], u=np.zeros(6), index=[4, 6])
    logs = load(SIMPLE.replace("next_x: [x", "next_ts_x: [ts_x") + "  nodes: {x: {ts: 3}}", "a.npz")
    assert_holds(logs, [3, 4], x=[1, 2, 3, 7], next_ts_x=[[1, 1, 2], [1, 2, 3], [2, 3, 4], [7, 7, 8]])


def test_a_repeated_column_name_takes_its_node_and_a_learned_node_may_be_latent():
    graph = (
        SIMPLE.replace("- u:", "- x:").replace("[x, u]", "[h], h: [x, u]")
        + "  - z: {dim: h, type: continuous}\n"
    )
    logs = from_csv("u.x,x.x\n1,5\n0,6", graph=graph)
    assert_holds(logs, [1], x=[5], u=[1], next_x=[6])
    assert "h" not in logs.values


@pytest.mark.parametrize(
    "form",
    [
        "2024-03-01 10:{:02}",
        "2024-03-01T10:{:02}:00+02:00",
        "01.03.2024 10:{:02}",
        "3/1/2024 1:{:02} PM",
        "1/13/24 10:{:02}",
        "{}",
    ],
)
def test_time_sorts_rows_and_gaps_and_dropped_stretches_cut_them(form):
    minutes = [2, 0, 1, 1, 10, 11, 12, 13, 14]
    rows = [f"{form.format(n)},{'off' if n == 12 else n},0,{'MAN' if n == 12 else 'auto'}" for n in minutes]
    logs = from_csv("\n".join(["t,x,u,mode", *rows]), "{time: t, where: {mode: AUTO}}")
    assert_holds(logs, [2, 3, 4], x=[0, 1, 10, 13], next_x=[1, 2, 11, 14])


def test_a_period_averages_readings_and_takes_the_first_category():
    rows = "t,x,u\n0,1,1\n10,3,0\n19.9,5,0\n30,,1\n40,8,1\n50,9,1\n200,1,0\n210,2,0\n220,4,0"
    assert_holds(
        from_csv(rows, "{time: t, period: 20s}"), [2, 3], x=[2, 5, 1.5], u=[1, 0, 0], next_x=[5, 8.5, 4]
    )


@pytest.mark.parametrize(
    ("rows", "data", "x"),
    [
        ("1.234;0\n2,5;0", "{}", 1234),
        ("1.234;0\n2.5;0", "{}", 1.234),
        ("1,5;0;\n2;0;", "{}", 1.5),
        ("1 234,5;0\n2;0", "{}", 1234.5),
        ("1,234;0\n2;0", "{decimal: ','}", 1.234),
        ("1,234;0\n2;0", "{decimal: .}", 1234),
    ],
)
def test_the_decimal_mark_is_what_the_file_or_the_graph_shows(rows, data, x):
    assert_holds(from_csv(f"x;u\n{rows}", data), [1], x=[x])


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("x;u\n2;0\n1.234;0", "{}", "row 3: 'x' is '1.234'.*data.decimal"),
        ("x;u\n1,5;0\n2.5;0", "{}", "row 3: 'x' is '2.5'"),
        ("Title\n\nx,u\n1,0\n\n \n2,7", "{}", "row 7: 'u' of the node 'u' is 7, which is not one of 0, 1"),
        ("Title\nx,u\n1,0\nBad,0", "{}", "row 4: 'x' is 'Bad'.*data.missing"),
        ("Title\nx,u\n1,0\n1,5,0", "{}", "row 4 has 3 cells"),
        ("x,u\n1,0\ninf,0", "{}", "row 3: 'x' of the node 'x' is inf"),
        ("x,u,x\n1,0,1", "{}", "2 columns called 'x'"),
        ("x (m),u\n1,0\n2,0", "{}", r"no column 'x'.*'x \(m\)'"),
        ("x\n1\n2", "{}", "no column 'u' for the node 'u'"),
        ("x,u\n", "{}", "no rows"),
        ("t,x,u\n01/02/2024,1,0\n02/02/2024,2,0", "{time: t}", "row 3.*day or the month"),
        ("t,x,u\n30/04/2024,1,0\n31/04/2024,2,0", "{time: t}", "row 3.*cannot be read as a time"),
        ("t,x,u\n1,1,0\n2,2,0\n1,3,0", "{time: t}", "row 4 has the time of row 2"),
        ("t,x,u\n0,1,0\n60,2,0", "{time: t, period: 1s}", "a row every 60 s"),
        ("m,x,u\nA,1,0\nB,2,0", "{where: {m: C}}", "leaves no row.*A, B"),
    ],
)
def test_a_wrong_table_is_explained(text, data, message):
    with pytest.raises(InputError, match=message):
        from_csv(text, data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tank": np.ones((4, 3))}, r"'tank' has shape \[4, 3\].*\[rows, 2\]"),
        ({"valve": [0, 1, 0]}, "'valve' has 3 rows"),
        ({"valve": [0, 1, 2, 0]}, "row 2 .*node 'valve' is 2"),
        ({"valve": ["shut", "opne", "open", "open"]}, "row 1 .*'valve'.*Did you mean 'open'"),
        ({"valve": np.array([{}] * 4)}, "pickle"),
        ({"index": [2, 3]}, "row 1 .*'index' is 3"),
        ({"index": [0, 2, 4]}, "row 0 .*'index' is 0"),
        ({"index": None, "gain": np.ones(4)}, "no trajectory of two rows"),
        ({"gain": [1, 2, 3]}, "one for each of the 2 trajectories"),
        ({"gain": [1, 1, 2, 3]}, "row 3 .*'gain' changes"),
        ({"gain": None}, "no data for the node 'gain'"),
        ({"valve": None, "Valves": np.ones(4)}, "no array 'valve'.*'Valves'"),
    ],
)
def test_wrong_arrays_are_explained(changes, message):
    arrays = {"tank": np.ones((4, 2)), "valve": np.ones(4), "gain": [1, 2], "index": [2, 4]} | changes
    np.savez("a.npz", **{name: each for name, each in arrays.items() if each is not None})
    with pytest.raises(InputError, match=message):
        load(GRAPH, "a.npz")


def test_huge_linked_and_damaged_files_are_refused():
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)}
        )
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (10**10,), "f4", chunks=(1000,))
    with h5py.File("linked.h5", "w") as file:
        file["x"] = h5py.ExternalLink("huge.h5", "x")
    messages = {"huge.npz": "limit is 4 GiB", "huge.h5": "limit is 4 GiB", "linked.h5": "in the file itself"}
    for name in ("bad.npz", "bad.h5", "bad.parquet", "bad.csv"):
        Path(name).write_bytes(b"x,u\n\xff\xfe")
        messages[name] = f"{name} (cannot be read|is not UTF-8)"
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            load(SIMPLE, name)
