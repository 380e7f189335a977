"""What a run records of the software and the machine that made it."""

import hashlib
import importlib.metadata
import platform
import shutil
import subprocess
from collections.abc import Iterable
from typing import Any

import torch

from rlx.engine.hardware import cpu_features

_PACKAGES = ("rlx", "torch", "gymnasium", "numpy")


def versions(libraries: Iterable[str]) -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in (*_PACKAGES, *libraries)
    }


def git_commit() -> str | None:
    """The commit of the working directory's repository, if it is in one."""
    if not shutil.which("git"):
        return None
    found = subprocess.run(["git", "rev-parse", "--verify", "-q", "HEAD"], capture_output=True, text=True)
    return found.stdout.strip() or None


def machine(device: torch.device, threads: int) -> dict[str, Any]:
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    cpu = f"{platform.machine()}-{hashlib.sha256(cpu_features().encode()).hexdigest()[:8]}"
    return {"device": device.type, "threads": threads, "cpu": cpu, "gpu": gpu}


def differences(before: dict[str, Any], now: dict[str, Any]) -> dict[str, list[Any]]:
    """What in two summaries keeps a resumed run from being bit-exact, as [before, now]."""

    def facts(summary: dict[str, Any]) -> dict[str, Any]:
        others = {key: summary.get(key) for key in ("compiled", "dataset")}
        return summary["versions"] | summary["machine"] | summary["code"] | others

    old, new = facts(before), facts(now)
    return {key: [old[key], new[key]] for key in old if key in new and old[key] not in (None, new[key])}
