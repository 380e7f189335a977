"""The cache on disk of what is slow to make and the same for every run of one architecture.

A run must not fail for want of a cache, as with a read-only home or a full one.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

LIMIT_BYTES = 1 << 30


_temporary = functools.cache(tempfile.TemporaryDirectory)


def folder() -> Path:
    path = Path(os.environ.get("RLX_CACHE_DIR") or platformdirs.user_cache_dir("rlx")) / "compiled"
    with contextlib.suppress(OSError):
        path.mkdir(parents=True, exist_ok=True)
    return path if os.access(path, os.W_OK) else Path(_temporary().name)


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _find(name: str, suffix: str) -> Path | None:
    """An entry's name ends with the checksum of its content, so a damaged one is passed over."""
    for path in folder().glob(f"{name}-*{suffix}"):
        with contextlib.suppress(OSError):  # Another process may be evicting it.
            if path.stem.endswith(_checksum(path)):
                os.utime(path)
                return path
    return None


def _evict(spared: Path) -> None:
    """Drop the least recently used entries until the cache is within its limit."""
    entries = {}
    for path in folder().glob("*-*"):
        with contextlib.suppress(FileNotFoundError):
            entries[path] = path.stat()
    total = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
        total += entries[path].st_size
        if total > LIMIT_BYTES and path != spared:
            path.unlink(missing_ok=True)


def _add(name: str, suffix: str, make: Callable[[Path], None]) -> Path:
    with tempfile.TemporaryDirectory(prefix="rlx-") as scratch:
        make(made := Path(scratch, f"{name}{suffix}"))
        path, partial = (folder() / f"{name}-{end}{suffix}" for end in (_checksum(made), "partial"))
        try:
            for damaged in folder().glob(f"{name}-*{suffix}"):
                damaged.unlink(missing_ok=True)
            shutil.copyfile(made, partial).replace(path)
            _evict(path)
        except OSError:
            partial.unlink(missing_ok=True)
            return made.replace(Path(_temporary().name, path.name))
    return path


def fetch(
    name: str, suffix: str, make: Callable[[Path], None], on_miss: Callable[[], None] = lambda: None
) -> Path:
    """The entry's file, which `make` writes first if it is not there."""
    if path := _find(name, suffix):
        return path
    on_miss()
    # Jobs of a sweep race for the same entry: one makes it, and the others wait.
    with FileLock(folder() / f"{name}.lock"):
        return _find(name, suffix) or _add(name, suffix, make)
