"""What the readers of log files share: rows that remember where they came from."""

import difflib
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.graph.entries import as_number
from rlx.graph.logs import Logs
from rlx.graph.spec import Graph

log = logging.getLogger(__name__)
MOST_BYTES = 4 << 30


class AmbiguousError(InputError):
    """A file can be read in two ways. `data.<key>` would settle it, and `likely` is the better guess."""

    def __init__(self, message: str, key: str = "", likely: str = "") -> None:
        super().__init__(message)
        self.key, self.likely = key, likely


def place(path: Path, number: int) -> str:
    """A text file's rows count as in a spreadsheet, and those of the others as in Python."""
    return f"{path}, row {number}" + ("" if is_text(path) else " (counting from 0)")


def is_text(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt")


def is_table(path: Path) -> bool:
    return is_text(path) or path.suffix.lower() in (".parquet", ".pq")


@dataclass
class Part:
    """One file's rows, in the order of their trajectories."""

    path: Path
    values: Arrays
    numbers: np.ndarray
    """Each row's number in the file."""
    last: np.ndarray
    """Whether each row ends a trajectory."""


@dataclass(frozen=True, eq=False)
class FileLogs(Logs):
    paths: tuple[Path, ...]
    file_ends: np.ndarray
    numbers: np.ndarray

    def place(self, row: int) -> str:
        return place(self.paths[self.file_ends.searchsorted(row, "right")], self.numbers[row])


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, and a file's limit is {MOST_BYTES >> 30} GiB. "
            "Split it into several files."
        )


def readings(graph: Graph, raw: np.ndarray) -> np.ndarray:
    """Numbers as float32, with NaN for those of `data.missing`."""
    with np.errstate(over="ignore"):
        values = raw.astype(np.float32)
        for word in graph.data.get("missing", ()):
            if (number := as_number(word)) is not None:
                values[raw == number] = np.nan
    return values


def misspelling(name: str, spare: Iterable[str]) -> str | None:
    """An unused name that is most likely meant for `name`: but for a slip, its case, or a unit."""
    plain = {re.split(r"[(\[]", each)[0].strip().lower(): each for each in spare}
    alike = [each for each in plain if re.findall(r"\d+", each) == re.findall(r"\d+", name)]
    near = difflib.get_close_matches(name.lower(), alike, n=1, cutoff=0.85)
    return plain[near[0]] if near else None


def note_ignored(path: Path, names: Iterable[str]) -> None:
    if listed := list(names):
        more = f" and {len(listed) - 10} more" if len(listed) > 10 else ""
        log.info("%s: the graph does not use %s%s.", path, ", ".join(listed[:10]), more)
