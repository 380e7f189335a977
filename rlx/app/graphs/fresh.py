"""`rlx eval --data`: a fit or a controller on logs that it has not seen."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlx.app.graphs import reports
from rlx.app.graphs.actions import Actions
from rlx.app.graphs.validation import Validation
from rlx.app.pages.writing import write_page
from rlx.core.errors import InputError
from rlx.graph.loading import load_logs
from rlx.graph.simulator import Simulator
from rlx.graph.windows import Recording

log = logging.getLogger(__name__)


def _read(simulator: Simulator, files: Sequence[Path], needed: Iterable[str]) -> Recording:
    logs = load_logs(simulator.graph, files)
    for name in needed:
        if name not in logs.values:
            raise InputError(f"{files[0]} has no data for '{name}', which the run's own logs have. Add it.")
    # What was latent in the fit has no units to compare.
    nodes, fitted = simulator.graph.nodes, simulator.logs.values
    kept = {name: v for name, v in logs.values.items() if name in fitted or nodes[name].function}
    recording = Recording(simulator.graph, dataclasses.replace(logs, values=kept))
    recording.half = np.zeros_like(recording.half)  # All of it is held out, so nothing cuts a trajectory.
    return recording


def check_fit(simulator: Simulator, files: Sequence[Path], report: Path) -> dict[str, Any]:
    nodes = simulator.graph.nodes
    recording = _read(simulator, files, [name for name in simulator.logs.values if not nodes[name].function])
    if told := [name for name, node in nodes.items() if node.traj_id]:
        log.warning(
            "For %s, these trajectories count as the fitted ones, in order (traj_id).", ", ".join(told)
        )
    return {"fit": reports.write_validation(Validation(simulator, recording), report, files)}


def check_controller(loaded: Any, files: Sequence[Path], report: Path, table: Path) -> dict[str, Any]:
    controller = loaded.env.shipped(loaded.agent.policy)[0]
    needed = *controller.controls.measured, *controller.controls.names
    recording = _read(loaded.env.simulator, files, needed)
    actions = Actions(controller, recording, recording.logs.starts, recording.logs.ends)
    write_page("graphs/controller.html", report, files=files, actions=actions.section())
    actions.write_csv(table)
    return {"checkpoint": loaded.checkpoint.step, "actions": actions.summary(), "csv": str(table)}
