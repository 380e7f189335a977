"""How long logs take to load, and how much memory, in each format. Each load is a process of its own.

python benchmarks/graph_loading.py [--rows 1000000 3000000 10000000] [--formats npz csv]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

GRAPH = """
metadata:
  graph: {valve: [state], next_state: [state, valve, mode]}
  columns:
  - a: {dim: state, type: continuous}
  - b: {dim: state, type: continuous}
  - c: {dim: state, type: continuous}
  - opening: {dim: valve, type: continuous}
  - mode: {dim: mode, type: category, values: [low, high]}
data: {time: time, trajectory: batch}
"""
FILES = {
    "npz": "logs.npz",
    "h5": "logs.h5",
    "parquet": "logs.parquet",
    "csv": "logs.csv",
    "spreadsheet": "semicolons.csv",
}
STEPS = 200


def write(path, rows):
    import h5py
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    rng, steps = np.random.default_rng(0), np.arange(rows)
    values, mode = rng.normal(20, 5, (rows, 4)).astype(np.float32), rng.integers(2, size=rows)
    arrays = {"state": values[:, :3], "valve": values[:, 3:], "mode": mode, "index": steps[::STEPS] + STEPS}
    if path.suffix == ".npz":
        return np.savez_compressed(path, **arrays)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            return file.update(arrays)
    numbers = {name: pa.array(values[:, at]) for at, name in enumerate(("a", "b", "c", "opening"))}
    times = pa.array(np.datetime64("2024-01-01T00:00:00") + 10 * steps)
    spreadsheet = path.name == FILES["spreadsheet"]
    if spreadsheet:
        numbers = {
            name: pc.replace_substring(each.cast("string"), ".", ",") for name, each in numbers.items()
        }
        times = pc.strftime(times, "%d.%m.%Y %H:%M:%S")
    table = pa.table(
        {"time": times, "batch": steps // STEPS, "mode": pc.take(["low", "high"], mode)} | numbers
    )
    if path.suffix == ".parquet":
        return pyarrow.parquet.write_table(table, path)
    options = pyarrow.csv.WriteOptions(delimiter=";" if spreadsheet else ",", quoting_style="none")
    return pyarrow.csv.write_csv(table, path, options)


def load(path, rows):
    """Imports count, since a user waits for them too."""
    wall, cpu = time.perf_counter(), time.process_time()
    from rlx.graph.loading import load_logs
    from rlx.graph.reading import read_graph

    logs = load_logs(read_graph(path.with_name("graph.yaml")), [path])
    assert len(logs) == rows - rows // STEPS
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", choices=FILES, default=list(FILES))
    arguments = parser.parse_args()
    print("| Format | Rows | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in arguments.formats:
            for rows in (each // STEPS * STEPS for each in arguments.rows):
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, "graph.yaml").write_text(GRAPH)
                    pool.apply(write, (Path(folder, FILES[name]), rows))
                    wall, cpu, peak = pool.apply(load, (Path(folder, FILES[name]), rows))
                print(f"| {name} | {rows:,} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
