"""How many cores this process may use."""

import os

import psutil


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = allowed, psutil.cpu_count(logical=False)
    return min(limit for limit in (*limits, 1 << 16) if limit)
