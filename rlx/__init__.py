"""Reinforcement-learning experiments from the command line, or from Python with `train` and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlx.app.api import InputError, Run, RunError, load, train
else:

    def __getattr__(name: str) -> Any:
        """The API is imported on first use, so that `import rlx` is instant."""
        if name not in __all__:
            raise AttributeError(f"module 'rlx' has no attribute '{name}'")
        return getattr(importlib.import_module("rlx.app.api"), name)


__all__ = ["InputError", "Run", "RunError", "load", "train"]
__version__ = "0.3.0"
