"""Decision graphs: their files, their logs, and the simulators that are learned from them.

Each name is imported when it is first used, so that reading a graph file does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlx.graph.coding import Encoder, Prediction
    from rlx.graph.config import GraphConfig, LogsConfig
    from rlx.graph.fitter import Fitter, WindowSpec, part_of
    from rlx.graph.nodes import Ensemble
    from rlx.graph.process import Process
    from rlx.graph.simulated import LoggedProcess, Simulated
    from rlx.graph.simulator import Simulator

__all__ = [
    "Encoder",
    "Ensemble",
    "Fitter",
    "GraphConfig",
    "LoggedProcess",
    "LogsConfig",
    "Prediction",
    "Process",
    "Simulated",
    "Simulator",
    "WindowSpec",
    "part_of",
]
_MODULES = ("config", "coding", "nodes", "process", "simulator", "fitter", "simulated")


def __getattr__(name: str) -> Any:
    modules = (importlib.import_module(f"rlx.graph.{module}") for module in _MODULES if name in __all__)
    for module in modules:
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'rlx.graph' has no attribute '{name}'")
