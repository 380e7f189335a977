"""The commands on a run's simulator. Each checks what it can before it imports torch."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.app.display import Display
from rlx.app.stored import is_fit, open_to_play
from rlx.core.errors import InputError
from rlx.io.run_folder import RunFolder, output_path, write_atomically

OPTIMIZED_FILE = "optimize.json"


def _find(name: str, what: str) -> RunFolder:
    folder = RunFolder.find(name)
    if not folder.simulator.is_dir():
        raise InputError(
            f"{what} needs the run of an `rlx fit` or of env=graph, and {folder.path} is neither."
        )
    return folder


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)[:50]


def stored_metrics(folder: RunFolder) -> dict[str, Any]:
    if not (metrics := folder.summary().get("fit")):
        raise InputError(f"{folder.path} has no scores yet. Finish it with `rlx resume`, or give --data.")
    return {"run": str(folder.path), "report": str(folder.report_file), "fit": metrics}


def evaluate(
    name: str,
    files: Sequence[Path],
    output: Path | None,
    overrides: Sequence[str],
    checkpoint: str | None,
    trust: bool,
) -> dict[str, Any]:
    folder = _find(name, "--data")
    report = output_path(output, folder.path / f"eval-{_file_name(files[0].stem)}.html")
    table = report.with_name(f"{report.stem}-actions.csv")
    if report.resolve() == folder.report_file.resolve():
        raise InputError(f"{report} is the run's own report. Choose another name.")
    if table.resolve() in [each.resolve() for each in files]:
        raise InputError(f"The actions would be written over {table}. Choose another name with -o.")
    stored = None if is_fit(folder.config()) else open_to_play(name, overrides, None, trust)
    from rlx.app import policies
    from rlx.app.graphs import fresh
    from rlx.graph.simulator import Simulator

    with Display.open(stderr=True) as display:
        display.phase(f"Going through {', '.join(map(str, files))}")
        if stored is None:
            found = fresh.check_fit(Simulator.load(folder.path, trust), files, report)
        else:
            with policies.opened(stored, checkpoint) as loaded:
                found = fresh.check_controller(loaded, files, report, table)
    return {"run": str(folder.path), "report": str(report)} | found


def export(name: str, node: str | None, output: Path | None, trust: bool) -> Path:
    folder = _find(name, "--graph" if node is None else "--node")
    from rlx.app.graphs import exporting
    from rlx.graph.simulator import Simulator

    default = exporting.GRAPH_FILE if node is None else f"node-{_file_name(node)}.onnx"
    path = output_path(output, folder.path / default)
    with Display.open(stderr=True) as display:
        simulator = Simulator.load(folder.path, trust)
        display.phase("Exporting the graph" if node is None else f"Exporting the node '{node}'")
        exporting.write(simulator, node, folder, path)
    return path


def optimize(
    name: str, reward: Path | None, trials: int, horizon: int | None, seed: int, trust: bool
) -> dict[str, Any]:
    folder, stored = _find(name, "rlx optimize"), None
    if not is_fit(folder.config()):
        stored = open_to_play(name, [f"env.horizon={horizon}"] if horizon else [], None, trust)
    elif reward is None:
        raise InputError("A fit has no reward of its own. Name a file with --reward.")
    from rlx.app import policies
    from rlx.app.graphs import optimizing
    from rlx.app.graphs.scoring import Scorer, logged_starts
    from rlx.graph.simulator import Members, Simulator

    with Display.open(stderr=True) as display, contextlib.ExitStack() as stack:
        loaded: Any = stored and stack.enter_context(policies.opened(stored, None))
        simulator = loaded.env.simulator if loaded else Simulator.load(folder.path, trust)
        if not simulator.graph.tunable:
            raise InputError(
                "The run's graph has no `tunable` values to search. List some there, and fit again."
            )
        reward = reward or Path(loaded.env.config.reward)
        if loaded:
            world = loaded.env.world
            scorer = Scorer(
                simulator, reward, world.start_rows, world.horizon, (loaded.agent.policy, world.controls)
            )
        else:
            scorer = Scorer(simulator, reward, *logged_starts(simulator, horizon))
        judges: Members = "first" if loaded and loaded.env.config.members == "first" else "second"
        display.phase(f"Trying {trials:,} values of {', '.join(simulator.graph.tunable)}")
        result = {"run": str(folder.path)} | optimizing.optimize(scorer, trials, seed, judges)
    write_atomically(folder.path / OPTIMIZED_FILE, json.dumps(result, indent=2).encode())
    return result
