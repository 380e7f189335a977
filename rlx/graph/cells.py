"""A CSV or Parquet file as columns of cells, and those cells as numbers or labels."""

import contextlib
import csv
import functools
import io
import itertools
import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from rlx.core.errors import InputError, suggest
from rlx.graph.entries import TRUTHS, as_number
from rlx.graph.sources import AmbiguousError, check_size, is_text, place
from rlx.graph.spec import Column

log = logging.getLogger(__name__)
Choose = Callable[[list[str]], Collection[int]]
"""From a file's headers to the positions of those to read."""

_HEAD_CHARACTERS, _HEAD_ROWS = 1 << 20, 60
_NO_READING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None")
_GROUPING = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} \x{{a0}}\x{{202f}}']\d{{3}})+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, group in _GROUPING.items()
}


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def mask(found: Any) -> np.ndarray:
    return np.asarray(found.fill_null(False))


def _tidied(column: Any, data: dict[str, Any]) -> Any:
    """Text without its padding, and null where it means no reading."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type == pa.float16():
        return column.cast(pa.float32())
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.is_in(column, pa.array(["", *data.get("missing", ())])), None, column)


@dataclass
class Cells:
    path: Path
    headers: list[str]
    columns: dict[int, Any]
    """Arrow arrays, by position."""
    rows: np.ndarray
    """Each row's number in the file."""
    data: dict[str, Any]
    delimiter: str = ","

    def __post_init__(self) -> None:
        for position in self.columns:
            self.tidy(position)

    def tidy(self, position: int) -> None:
        self.columns[position] = _tidied(self.columns[position], self.data)

    def drop_empty_rows(self) -> None:
        filled = np.logical_or.reduce([np.asarray(column.is_valid()) for column in self.columns.values()])
        if not filled.any():
            raise InputError(f"{self.path} has only empty cells in the columns that are read.")
        if not filled.all():
            self.columns = {position: column.filter(filled) for position, column in self.columns.items()}
            self.rows = self.rows[filled]

    @classmethod
    def of_words(cls, path: Path, words: np.ndarray, data: dict[str, Any]) -> "Cells":
        columns = {
            at: pa.chunked_array([pa.array(each).cast(pa.string())]) for at, each in enumerate(words.T)
        }
        return cls(path, [], columns, np.arange(len(words)), data)

    def is_text(self, position: int) -> bool:
        return bool(self.columns[position].type == pa.string())

    def cell(self, position: int, wrong: np.ndarray) -> str:
        """The first wrong cell of a column, for a message."""
        row = wrong.argmax().item()
        value = self.columns[position][row].as_py()
        shown = "empty" if value is None else repr(str(value)[:60])
        return f"{place(self.path, self.rows[row])}: '{self.headers[position]}' is {shown}"

    def decimal_mark(self, positions: Iterable[int]) -> str:
        """The first number that can be read in only one way decides it for the whole file."""
        if "decimal" in self.data:
            return str(self.data["decimal"])
        texts = {at: self.columns[at] for at in positions if self.is_text(at)}
        marked = {at: mask(pc.match_substring(column, ",")) for at, column in texts.items()}
        if self.delimiter == "," and not any(each.any() for each in marked.values()):
            return "."
        unclear = ""
        for position, column in texts.items():
            marked[position] = marked[position] | mask(pc.match_substring(column, "."))
            for chunk in column.filter(marked[position]).chunks:
                point, comma = (mask(pc.match_substring_regex(chunk, _NUMBER[mark])) for mark in ".,")
                if (point != comma).any():
                    return "." if point[(point != comma).argmax()] else ","
                if point.any() and not unclear:
                    unclear = self.cell(position, marked[position])
        if unclear:
            raise AmbiguousError(
                f"{unclear}, where the mark may be decimal or set off thousands. "
                "Say which is the decimal mark in the graph file: data.decimal: ',' or '.'.",
                "decimal",
                "," if self.delimiter != "," and "," in unclear.rpartition(" is ")[2] else ".",
            )
        return "."

    def numbers(self, position: int, mark: str, owner: str = "") -> np.ndarray:
        """As float64, or in a narrower type that the file has."""
        column = self.columns[position]
        if not self.is_text(position):
            if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
                raise InputError(f"{self.path}: '{self.headers[position]}' holds {column.type}, not numbers.")
            return np.asarray(
                column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)
            )
        column = pc.if_else(pc.is_in(column, pa.array(_NO_READING)), None, column)
        try:
            if mark == "." or not mask(pc.match_substring(column, ".")).any():
                return np.asarray(
                    (column if mark == "." else pc.replace_substring(column, ",", ".")).cast("f8")
                )
        except pa.ArrowInvalid:
            pass
        column = pc.replace_substring(pc.utf8_lower(column), "\N{MINUS SIGN}", "-")
        for word, number in TRUTHS.items():
            column = pc.if_else(pc.equal(column, word), f"{number:g}", column)
        if (wrong := mask(pc.invert(pc.match_substring_regex(column, _NUMBER[mark])))).any():
            raise InputError(
                f"{self.cell(position, wrong)}, but{owner or ' it'} takes numbers, as in 1{mark}5. "
                "Mend the cell, or list it in data.missing."
            )
        plain = pc.replace_substring_regex(column, rf"[^\de+{mark}-]", "")
        return np.asarray(pc.replace_substring(plain, mark, ".").cast("f8"))

    def matches(self, position: int, words: Collection[str]) -> np.ndarray:
        """Which of `words` each cell is, in any case or spelling of a number: NaN if empty, or else -1."""
        column = self.columns[position].cast(pa.string())
        folded = {fold(word): index for index, word in enumerate(words)}
        by_number = {
            as_number(word): index for index, word in enumerate(words) if as_number(word) is not None
        }
        exact = dict.fromkeys(_NO_READING, np.nan) | {word: index for index, word in enumerate(words)}
        seen = pc.unique(column)
        codes = [
            exact.get(each, folded.get(fold(each), by_number.get(as_number(each.replace(",", ".")), -1)))
            for each in seen.fill_null("").to_pylist()
        ]
        return np.array(codes, np.float32)[np.asarray(pc.index_in(column, seen))]

    def labels(self, position: int, node: str, column: Column) -> np.ndarray:
        codes = self.matches(position, column.labels)
        if (wrong := codes < 0).any():
            word = str(self.columns[position][wrong.argmax().item()].as_py())
            raise InputError(
                f"{place(self.path, self.rows[wrong.argmax()])}: '{column.name}' of the node '{node}' is "
                f"{word[:60]!r}, which is not among its values. {suggest(word, column.labels)}"
            )
        return codes


def _fitted(headers: list[str], below: list[list[str]]) -> list[str]:
    """As many headers as the rows have cells, if only delimiters at the ends of lines make them differ."""
    width = len(below[0]) if below else len(headers)
    if any(each.strip() for row in (headers, *below) for each in row[min(width, len(headers)) :]):
        return headers
    return (
        headers[:width] + [""] * (width - len(headers))
        if all(len(row) == width for row in below)
        else headers
    )


def _find_header(path: Path, names: Collection[str]) -> tuple[str, list[str], int, int]:
    """The delimiter, the headers, and their row and last line. Titles and empty rows may come first."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = file.read(_HEAD_CHARACTERS)
    wanted, candidates = set(map(fold, names)), []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        try:
            rows = [(row, reader.line_num) for row in itertools.islice(reader, _HEAD_ROWS)]
        except csv.Error:
            continue
        lengths = Counter(len(row) for row, _ in rows if row)
        for number, (row, line) in enumerate(rows, 1):
            words = [fold(each) for each in row if each.strip() and as_number(each.replace(",", ".")) is None]
            known = len(wanted.intersection(map(fold, row)))
            headers = _fitted(row, [below for below, _ in rows[number:] if any(map(str.strip, below))])
            usual = bool(words) and len(headers) > 1 and 2 * lengths[len(headers)] >= lengths.total() - 1
            if known or words:
                candidates.append(((known, usual, len(words), -number), (delimiter, headers, number, line)))
    if not candidates:
        raise InputError(f"{path} has no row of column names. Put one above the readings.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _read_csv(path: Path, names: Collection[str], choose: Choose, data: dict[str, Any]) -> Cells:
    delimiter, headers, header_row, header_line = _find_header(path, names)
    headers = [header.strip() for header in headers]
    chosen, keys = choose(headers), [str(position) for position in range(len(headers))]
    blank: list[int] = []
    ragged = []

    def uneven(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - header_line - 1)
        return "skip"

    chunks: dict[int, list[Any]] = {position: [] for position in chosen}
    filled = [np.zeros(0, bool)]
    try:
        with pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=keys, skip_rows=header_line, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=uneven,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ) as batches:
            for batch in batches:
                lengths = (pc.binary_length(pc.utf8_trim_whitespace(each)) for each in batch.columns)
                filled.append(np.asarray(functools.reduce(pc.add, lengths)) > 0)
                for position in chunks:
                    chunks[position].append(batch.column(position).filter(filled[-1]))
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"{place(path, row.number - header_line + header_row)} has {row.actual_columns} cells, "
            f"but the header in row {header_row} has {len(headers)}. Mend or remove it: {row.text[:80]!r}"
        ) from error
    kept = np.concatenate(filled)
    rows = np.delete(np.arange(len(kept) + len(blank)), blank)[kept] + header_row + 1
    if len(rows) and (skipped := rows[-1] - rows[0] + 1 - len(rows)) and "time" not in data:
        log.info("%s: %d empty rows are passed over, and do not end a trajectory.", path, skipped)
    columns = {position: pa.chunked_array(chunks.pop(position), pa.string()) for position in list(chunks)}
    return Cells(path, headers, columns, rows, data, delimiter)


def _read_parquet(path: Path, choose: Choose, data: dict[str, Any]) -> Cells:
    with pyarrow.parquet.ParquetFile(path) as file:
        headers = file.schema_arrow.names
        chosen = choose(headers)
        check_size(path, file.metadata.num_rows * len(chosen) * 4)
        table = file.read([headers[position] for position in chosen])
    return Cells(path, headers, {at: table[headers[at]] for at in chosen}, np.arange(len(table)), data)


@contextlib.contextmanager
def table_errors(path: Path) -> Iterator[None]:
    """Whatever Arrow refuses to do with a file is a fault in that file."""
    try:
        yield
    except (UnicodeDecodeError, pa.ArrowException, OSError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
        raise InputError(f"{path} cannot be read as a table: {error}") from error


def read_cells(path: Path, names: Collection[str], choose: Choose, data: dict[str, Any]) -> Cells:
    """`names` are headers to look for, which tell the header row from a title."""
    cells = _read_csv(path, names, choose, data) if is_text(path) else _read_parquet(path, choose, data)
    if not len(cells.rows):
        raise InputError(f"{path} has no rows below its header.")
    return cells
