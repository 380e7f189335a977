"""Imported once by the process that jobs are forked from, so that none of them pays for imports."""

import gc
import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()

import pydantic.dataclasses  # noqa: E402, F401

import rlx.app.sweep.worker  # noqa: E402
import rlx.app.training  # noqa: E402
import rlx.io.onnx_export  # noqa: E402, F401
from rlx.core import registry  # noqa: E402

# The built-in plugins that need no extra.
registry.preload([f"rlx.plugins.{part}" for part in ("envs.gymnasium_env", "agents", "networks", "memories")])

gc.freeze()
gc.enable()
