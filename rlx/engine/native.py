"""Compiling a traced step to native code."""

import inspect
import json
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
from rlx.engine import rewrites, tracing
from rlx.engine.hardware import cpu_features
from rlx.engine.step import Step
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


def cache_key(step: Step) -> str:
    pure = tracing.purified(step)
    work = step.rehearse(lambda: digest(pure.run, pure.arguments))
    machine = torch.__version__, sys.platform, cpu_features(), torch.are_deterministic_algorithms_enabled()
    return cache.key(work, [inspect.getsource(part) for part in (rewrites, tracing)], _options(), machine)


def _compile(pure: tracing.Pure, package: Path) -> None:
    graph, used = tracing.trace(pure)
    options = _options() | {"aot_inductor.metadata": {"used": json.dumps(used)}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(graph, tuple(pure.arguments[position].clone() for position in used))
        torch._inductor.aoti_compile_and_package(program, package_path=str(package), inductor_configs=options)


def load(step: Step, on_compile: Callable[[], None]) -> None:
    """Make the step one native call on its live tensors. `on_compile` precedes a cache miss's wait."""
    pure = tracing.purified(step)
    package = cache.fetch(cache_key(step), ".pt2", partial(_compile, pure), on_compile)
    # The public loader spends 2 s on imports, and repacks its arguments on every call.
    loader = torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1)
    arguments = [pure.arguments[position] for position in json.loads(loader.get_metadata()["used"])]
    step.use(partial(loader.run, arguments), arguments)
