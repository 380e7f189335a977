"""Compiling a traced step to native code."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rlx.core import cache
from rlx.engine.hardware import cpu_features
from rlx.engine.tracing import Trace
from rlx.nn.graphs import digest


def find_compiler() -> str | None:
    """The C++ compiler that torch would use."""
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", usual))


def _options() -> dict[str, Any]:
    return {
        "cpp.threads": torch.get_num_threads(),
        "cpp.enable_floating_point_contract_flag": "fast",
        # Its patterns would put back the `addmm` that tracing took apart.
        "pattern_matcher": False,
    }


def cache_key(trace: Trace) -> str:
    machine = torch.__version__, sys.platform, cpu_features(), torch.are_deterministic_algorithms_enabled()
    return cache.key(digest(trace.graph, trace.arguments), _options(), machine)


def _compile(trace: Trace, package: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(trace.graph, tuple(tensor.clone() for tensor in trace.arguments))
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(package), inductor_configs=_options()
        )


def load(trace: Trace, on_compile: Callable[[], None]) -> Callable[[], object]:
    """One native call that runs the trace on its live tensors. `on_compile` precedes a cache miss's wait."""
    package = cache.fetch(cache_key(trace), ".pt2", partial(_compile, trace), on_compile)
    # The public loader spends 2 s on imports, and repacks its arguments on every call.
    loader = torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1)
    return partial(loader.run, trace.arguments)
