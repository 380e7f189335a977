"""The device, the thread count, and the process settings that a fast, repeatable run needs."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import torch

from rlx.core.cores import allowed_threads, usable_cores
from rlx.core.errors import InputError

# Multiply-adds in one forward pass over a batch.
_WORK_PER_THREAD = 2e6
_WORK_FOR_GPU = 2e7
_SOFT_PAUSE = 1


def cpu_features() -> str:
    """What decides the instructions that compiled code uses."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    named = {line for line in lines if line.startswith(("flags", "Features", "model name"))}
    return " ".join([platform.machine(), torch.backends.cpu.get_cpu_capability(), *sorted(named)])


def choose_threads(wanted: Literal["auto"] | int, work: float, processes: int = 1) -> int:
    """Small eager operators are quickest on one thread."""
    if wanted != "auto":
        return wanted
    return max(1, min(usable_cores() // processes, allowed_threads(), int(work // _WORK_PER_THREAD)))


def most_threads(wanted: Literal["auto"] | int, chosen: int) -> int:
    """What compiled code may take while that is quicker."""
    return max(chosen, min(2, allowed_threads())) if wanted == "auto" else chosen


def wants_gpu(wanted: str, work: float) -> bool:
    """Small updates are quicker on the CPU, where acting needs no transfers."""
    return work >= _WORK_FOR_GPU if wanted == "auto" else wanted != "cpu"


def choose_device(wanted: str, work: float) -> torch.device:
    if wanted == "auto":
        wanted = "cuda" if wants_gpu(wanted, work) and torch.cuda.is_available() else "cpu"
    device = torch.device(wanted)
    if device.type == "cuda":
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise InputError(f"device={wanted} is not there: torch sees {count} GPUs. Use device=auto.")
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device.index or 0)
    return device


def _keep_freed_memory() -> None:
    # By default glibc returns each large temporary to the kernel and faults it back in at the next update.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 29)
        libc.mallopt(mmap_threshold, 1 << 25)


def _end_threads() -> None:
    """OpenMP starts new ones when it needs them, which take the rounding settings of this one."""
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_SOFT_PAUSE)


# A forked child would wait for ever for threads that only its parent has.
os.register_at_fork(before=_end_threads)


@contextlib.contextmanager
def tuned(threads: int) -> Iterator[None]:
    """Fix the thread count, make kernels deterministic and flush denormals, for the length of a run."""
    before = torch.get_num_threads(), torch.get_deterministic_debug_mode()
    _keep_freed_memory()
    # Adam's averages decay into denormals, which are many times slower.
    torch.set_flush_denormal(True)
    _end_threads()
    torch.set_num_threads(threads)
    torch.set_deterministic_debug_mode("warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        _end_threads()
        torch.set_num_threads(before[0])
        torch.set_deterministic_debug_mode(before[1])
