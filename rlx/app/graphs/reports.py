"""The HTML reports of a fit and of a controller."""

from pathlib import Path
from typing import Any

from rlx.graph.simulator import Simulator


def write_fit_report(simulator: Simulator, path: Path) -> dict[str, Any]:
    return {}


def write_controller_report(loaded: Any, forecast: dict[str, Any], path: Path) -> None:
    pass
