"""How much memory this process may use."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By a control group's controllers: version 2 names none.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def _group_limits() -> Iterator[int]:
    """Those of this process's control groups and of all above them. psutil knows of none."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if name := _LIMIT_FILES.get(controllers):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                # A container sees only its own part of the tree, and "max" is no limit.
                with contextlib.suppress(OSError, ValueError):
                    yield int((_GROUPS / controllers / folder / name).read_text())


def usable_ram() -> int:
    """In bytes: the machine's, or less in a container or a scheduler's job."""
    return min([psutil.virtual_memory().total, *_group_limits()])
