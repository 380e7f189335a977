"""Keeping a copy of some files up to date on another machine. The caller carries the batches."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from rlx.io.run_folder import RunFolder
from rlx.io.sweep_folder import SweepFolder

Listing = dict[str, Path]
"""Files, by their paths within the copy."""

BATCH_BYTES = 16 << 20
_GROWING = (".jsonl", ".log")
_TAIL_BYTES = 512


@dataclass(frozen=True)
class Piece:
    name: str
    offset: int
    content: bytes
    mode: int
    appended: bool
    """It continues the copy that is there, and does not start a new one."""


@dataclass(frozen=True)
class Batch:
    pieces: list[Piece]
    removed: list[str] | None = None
    """Only an update's last batch has this."""

    @property
    def last(self) -> bool:
        return self.removed is not None


def files_under(path: Path) -> Iterator[Path]:
    """The file at `path`, or those in that folder, without what is half written or belongs to a process."""
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(set(subfolders) - {".locks", ".partial", ".removing", "__pycache__"})
        files = (Path(folder, name) for name in sorted(names) if not name.endswith(".partial"))
        yield from filter(Path.is_file, files)


def job_files(sweep: SweepFolder, key: str) -> Listing:
    """A job's log, and its run once that has a summary, by their paths within the sweep.

    The summary comes first, so that the files that are read after it are at least as new as it says.
    """
    run = RunFolder(sweep.runs / key)
    files = [run.summary_file, *files_under(run.path)] if run.summary_file.exists() else []
    files += files_under(sweep.job_log(key))
    return {file.relative_to(sweep.path).as_posix(): file for file in files}


def _signature(facts: os.stat_result) -> tuple[int, ...]:
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _tail(file: BinaryIO, end: int) -> bytes:
    return os.pread(file.fileno(), min(end, _TAIL_BYTES), max(end - _TAIL_BYTES, 0))


def _with_folders(names: Iterable[str]) -> set[PurePosixPath]:
    return {each for name in map(PurePosixPath, names) for each in (name, *name.parents[:-1])}


class Sender:
    def __init__(self) -> None:
        self._sent: dict[str, tuple[int, ...]] = {}
        self._ends: dict[str, tuple[int, bytes]] = {}

    def assume(self, listing: Listing) -> None:
        """Take it that the copy has these files as they are now."""
        self._sent = {name: _signature(path.stat()) for name, path in listing.items()}

    def _changed(self, listing: Listing) -> Listing:
        return {
            name: path for name, path in listing.items() if _signature(path.stat()) != self._sent.get(name)
        }

    def _pieces(self, name: str, file: BinaryIO) -> Iterator[Piece]:
        facts = os.fstat(file.fileno())
        # A resume cuts the metrics back, and they may have grown again since.
        end, tail = self._ends.get(name, (0, b""))
        start = end if _tail(file, end) == tail else 0
        if name.endswith(_GROWING):
            self._ends[name] = facts.st_size, _tail(file, facts.st_size)
        for offset in range(start, max(facts.st_size, start + 1), BATCH_BYTES):
            content = os.pread(file.fileno(), max(0, min(BATCH_BYTES, facts.st_size - offset)), offset)
            yield Piece(name, offset, content, facts.st_mode & 0o777, appended=start > 0)
        self._sent[name] = _signature(facts)

    def _batches(self, listing: Listing, files: Iterable[tuple[str, BinaryIO]]) -> Iterator[Batch]:
        gone = _with_folders(self._sent) - _with_folders(listing)
        for name in self._sent.keys() - listing.keys():
            del self._sent[name]
            self._ends.pop(name, None)
        pieces, size = [], 0
        for name, file in files:
            with file:
                for piece in self._pieces(name, file):
                    pieces.append(piece)
                    if (size := size + len(piece.content)) >= BATCH_BYTES:
                        yield Batch(pieces)
                        pieces, size = [], 0
        yield Batch(pieces, sorted(str(path) for path in gone if path.parent not in gone))

    def update(self, listing: Listing) -> Iterator[Batch]:
        """What brings the copy up to date with files that nothing is writing."""
        changed = self._changed(listing)
        return self._batches(listing, ((name, path.open("rb")) for name, path in changed.items()))

    def snapshot(self, look: Callable[[], Listing]) -> Iterator[Batch]:
        """The same for a running job's files. They are held open, since it removes old checkpoints."""
        while True:
            with contextlib.ExitStack() as stack:
                try:
                    changed = self._changed(listing := look())
                    files = [(name, stack.enter_context(path.open("rb"))) for name, path in changed.items()]
                except FileNotFoundError:
                    continue
                if look() == listing:
                    yield from self._batches(listing, files)
                    return


def _merge(source: Path, target: Path) -> None:
    """A new folder, such as a checkpoint, appears whole."""
    if source.is_dir() and target.is_dir():
        for entry in source.iterdir():
            _merge(entry, target / entry.name)
    else:
        source.replace(target)


class Receiver:
    """An update shows only once all of it has arrived, so a broken one leaves the copy as it was."""

    def __init__(
        self, root: Path, staging: Path, readers: dict[str, Callable[[bytes], None]] | None = None
    ) -> None:
        """The files that have `readers` are handed to those, in order and after all else is in place."""
        self._root, self._staging, self._readers = root, staging, readers or {}
        self._new = staging / "new"
        self._appended: list[Piece] = []
        self._read: dict[str, bytes] = {}
        shutil.rmtree(staging, ignore_errors=True)

    @staticmethod
    def _write(path: Path, piece: Piece) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, piece.mode | 0o600), "wb") as file:
            file.seek(piece.offset)
            file.write(piece.content)
            file.flush()
            os.fsync(file.fileno())

    def take(self, batch: Batch) -> None:
        for piece in batch.pieces:
            if piece.name in self._readers:
                self._read[piece.name] = self._read.get(piece.name, b"") + piece.content
            elif piece.appended:
                self._appended.append(piece)
            else:
                self._write(self._new / piece.name, piece)
        if batch.removed is not None:
            self._commit(batch.removed)

    def _commit(self, removed: list[str]) -> None:
        for piece in self._appended:
            self._write(self._root / piece.name, piece)
        self._appended.clear()
        if self._new.exists():
            _merge(self._new, self._root)
        for number, name in enumerate(removed):
            # Moved away first, so that a half-deleted folder is never taken for a checkpoint.
            self._staging.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                (self._root / name).replace(self._staging / str(number))
        for name, read in self._readers.items():
            if name in self._read:
                read(self._read.pop(name))
        shutil.rmtree(self._staging, ignore_errors=True)
