"""The cache on disk of what is slow to make and the same for every run of one architecture."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

LIMIT_BYTES = 1 << 30


_temporary = functools.cache(tempfile.TemporaryDirectory)


def folder() -> Path:
    """A run must not fail for want of a cache, as in a container with a read-only home."""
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
    return next(
        (path for path in folder().glob(f"{name}-*{suffix}") if path.stem.endswith(_checksum(path))), None
    )


def _evict() -> None:
    """Drop the least recently used entries until the cache is within its limit."""
    with FileLock(folder() / "evict.lock"):
        total = 0
        for path in sorted(folder().glob("*-*"), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > LIMIT_BYTES:
                path.unlink()


def fetch(
    name: str, suffix: str, make: Callable[[Path], None], on_miss: Callable[[], None] = lambda: None
) -> Path:
    """The entry's file, which `make` writes first if it is not there."""
    if (path := _find(name, suffix)) is None:
        on_miss()
        # Jobs of a sweep race for the same entry: one makes it, and the others wait.
        with FileLock(folder() / f"{name}.lock"):
            if (path := _find(name, suffix)) is None:
                make(partial := folder() / f"{name}.partial{suffix}")
                path = partial.replace(folder() / f"{name}-{_checksum(partial)}{suffix}")
                _evict()
    path.touch()
    return path
