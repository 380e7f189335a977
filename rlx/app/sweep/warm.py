"""Imported once by the process that jobs are forked from, so that none of them pays for imports."""

import gc
import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()

import torch  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

import rlx.app.sweep.worker  # noqa: E402
import rlx.app.training  # noqa: E402
import rlx.io.onnx_export  # noqa: E402, F401

# The first trace imports for two seconds. It must have no backward pass: with a CUDA build of torch, that
# starts autograd's threads, and every fork's own backward pass then fails.
make_fx(lambda x: (x @ x).sum(), tracing_mode="fake")(torch.ones(2, 2))

gc.freeze()
gc.enable()
