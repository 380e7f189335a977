"""How many cores this process may use."""

import os

import psutil

_MOST_THREADS = 8


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = allowed, psutil.cpu_count(logical=False)
    return min(limit for limit in (*limits, 1 << 16) if limit)


def allowed_threads() -> int:
    """A sweep shares the cores out among its jobs through OMP_NUM_THREADS."""
    return min(usable_cores(), int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or _MOST_THREADS))
