"""Sharing a machine's GPUs and cores out among jobs."""

import os
from typing import Annotated

from rlx.core.errors import InputError
from rlx.core.settings import Positive, Range, Settings, settings

Slots = Annotated[int, Range(ge=1, le=1024)]


@settings
class SlotsConfig(Settings):
    gpus: str | list[str] | None
    per_gpu: Slots
    jobs: Slots | None
    timeout: Positive | None

    def __post_init__(self) -> None:
        if self.jobs and self.per_gpu > 1:
            raise ValueError("--jobs and --per-gpu both say how many jobs run at a time: give one")


def _ids(listed: str | list[str]) -> list[str]:
    names = listed.split(",") if isinstance(listed, str) else listed
    return list(dict.fromkeys(name.strip() for name in names if name.strip() not in ("", "-1")))


def named_gpus(config: SlotsConfig) -> list[str] | None:
    """The GPUs that `--gpus` or `CUDA_VISIBLE_DEVICES` gives, if either is set."""
    outer = _ids(os.environ["CUDA_VISIBLE_DEVICES"]) if "CUDA_VISIBLE_DEVICES" in os.environ else None
    if config.gpus is None:
        return outer
    wanted = _ids(config.gpus)
    if not wanted or not all(name.isdecimal() or name.startswith(("GPU-", "MIG-")) for name in wanted):
        raise InputError(f"--gpus {config.gpus} must list GPUs by number, as in --gpus 0,1.")
    if outer is None or set(wanted) <= set(outer):
        return wanted
    if all(name.isdecimal() and int(name) < len(outer) for name in wanted):
        return [outer[int(name)] for name in wanted]
    raise InputError(f"--gpus {','.join(wanted)} is not within CUDA_VISIBLE_DEVICES={','.join(outer)}.")


def make_slots(config: SlotsConfig, gpus: list[str], cores: int) -> list[str | None]:
    """The GPU of each job that may run at a time."""
    if not gpus:
        return [None] * (config.jobs or cores)
    return [gpus[index % len(gpus)] for index in range(config.jobs or len(gpus) * config.per_gpu)]
