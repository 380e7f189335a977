"""Compiling a traced step to native code, and the cache of that code on disk."""

import hashlib
import os
import shutil
import sys
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs
import torch
from filelock import FileLock

from rlx.engine.hardware import cpu_features
from rlx.engine.tracing import Trace

CACHE_LIMIT_BYTES = 1 << 30


def find_compiler() -> str | None:
    """The C++ compiler that torch would use."""
    usual = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", usual))


def cache_folder() -> Path:
    return Path(os.environ.get("RLX_CACHE_DIR") or platformdirs.user_cache_dir("rlx")) / "compiled"


def _options() -> dict[str, Any]:
    return {"cpp.threads": torch.get_num_threads(), "cpp.enable_floating_point_contract_flag": "fast"}


def cache_key(trace: Trace) -> str:
    deterministic = torch.are_deterministic_algorithms_enabled()
    parts = trace.digest(), _options(), deterministic, torch.__version__, sys.platform, cpu_features()
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _intact(package: Path) -> bool:
    try:
        with zipfile.ZipFile(package) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _compile(trace: Trace, package: Path) -> None:
    partial_package = package.with_suffix(".partial.pt2")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(trace.graph, tuple(tensor.clone() for tensor in trace.arguments))
        torch._inductor.aoti_compile_and_package(
            program, package_path=str(partial_package), inductor_configs=_options()
        )
    partial_package.replace(package)


def _evict(folder: Path) -> None:
    """Drop the least recently used code until the cache is within its limit."""
    with FileLock(folder / "evict.lock"):
        total = 0
        finished = (package for package in folder.glob("*.pt2") if ".partial" not in package.name)
        for package in sorted(finished, key=lambda package: -package.stat().st_mtime):
            total += package.stat().st_size
            if total > CACHE_LIMIT_BYTES:
                package.unlink()


def load(trace: Trace, on_compile: Callable[[], None]) -> Callable[[], object]:
    """One native call that runs the trace on its live tensors. `on_compile` precedes a cache miss's wait."""
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    package = folder / f"{cache_key(trace)}.pt2"
    if not _intact(package):
        on_compile()
        # Jobs of a sweep race for the same code: one compiles, and the others wait for it.
        with FileLock(package.with_suffix(".lock")):
            if not _intact(package):
                _compile(trace, package)
                _evict(folder)
    package.touch()
    # The public loader spends 2 s on imports, and repacks its arguments on every call.
    loader = torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1)
    return partial(loader.run, trace.arguments)
