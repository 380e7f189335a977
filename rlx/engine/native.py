"""Running a step as native code, from the cache if it is there."""

import os
import pickle
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from rlx.core import cache
from rlx.engine import tracing
from rlx.engine.hardware import cpu_features
from rlx.engine.pacing import paced
from rlx.engine.program import Loaded, Program, in_turn
from rlx.engine.step import Step
from rlx.nn.graphs import digest, uncollected

_COMPILER_FILES = ("compiler.py", "products.py", "program.py", "rewrites.py", "tracing.py")


def find_compiler() -> str | None:
    """The C++ compiler that torch would use."""
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", usual))


def _options() -> dict[str, Any]:
    return {
        # Even for one thread, so that it runs the very code that two would share.
        "cpp.threads": max(2, torch.get_num_threads()),
        "cpp.min_chunk_size": 6000,
        "cpp.enable_floating_point_contract_flag": "fast",
        # Its patterns would put back the `addmm` that tracing took apart.
        "pattern_matcher": False,
    }


def cache_key(step: Step, pure: tracing.Pure | None = None) -> str:
    pure = pure or tracing.purified(step)
    work = step.rehearse(lambda: digest(pure.run, pure.turns[0]))
    machine = torch.__version__, sys.platform, cpu_features(), torch.are_deterministic_algorithms_enabled()
    ours = [Path(__file__).with_name(name).read_text() for name in _COMPILER_FILES]
    return cache.key(work, ours, _options(), machine)


def _compile(pure: tracing.Pure, meanwhile: Callable[[], None], path: Path) -> None:
    recorded, replayed = ([tensor.clone() for tensor in pure.turns[0]] for _ in range(2))
    with warnings.catch_warnings(action="ignore"), uncollected():
        from rlx.engine.compiler import compile_graph

        with torch.random.fork_rng([]):
            program = compile_graph(partial(tracing.trace, pure, recorded), recorded, _options(), meanwhile)
    # Recording leans on Inductor's internals, so a torch that changes them must not go unnoticed.
    with torch.random.fork_rng([]):
        in_turn(Loaded(program).bind(replayed))()
    torch.testing.assert_close(replayed, recorded, equal_nan=True, msg="its recording does not repeat it")
    path.write_bytes(pickle.dumps(program))


def load(
    step: Step,
    on_compile: Callable[[], None],
    most_threads: int = 1,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Make the step native calls on its live tensors.

    If it is not in the cache, `on_compile` is called first, and `meanwhile` while the C++ compiler works.
    """
    pure = tracing.purified(step)
    path = cache.fetch(cache_key(step, pure), ".program", partial(_compile, pure, meanwhile), on_compile)
    program: Program = pickle.loads(path.read_bytes())  # Trusted as the native code in it is.
    turns = list(map(Loaded(program).bind, pure.turns))
    step.use(paced(program.calls, turns, most_threads), [pure.turns[0][place] for place in program.used])
