"""A table's timestamps as seconds."""

import contextlib
import math
import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from rlx.core.errors import InputError
from rlx.graph.entries import as_number

if TYPE_CHECKING:
    from rlx.graph.cells import Cells


def seconds(period: str | float) -> float:
    """A bare number is in seconds, or in the units of a time column of numbers."""
    if (found := as_number(str(period))) is None:
        try:
            found = pd.Timedelta(period) / pd.Timedelta(seconds=1)
        except ValueError:
            found = math.nan
    if not 0 < found < math.inf:
        raise InputError(f"data.period must be a length of time, such as 30s, 5min or 1h, not '{period}'.")
    return found


def _elapsed(stamps: np.ndarray) -> np.ndarray:
    return (stamps - stamps[0]) / np.timedelta64(1, "s")


def _formats(first: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in (False, True)]
    found = [
        each for each in dict.fromkeys(guesses) if each and not each.startswith(("%Y-%d", "%Y/%d", "%Y.%d"))
    ]
    if first.upper().endswith(("AM", "PM")):
        found = [
            each.replace("%H", "%I").removesuffix("AM").removesuffix("PM").removesuffix("%p")
            for each in found
        ]
        return [f"{each}%p" for each in found]
    return found or ["%H:%M:%S" if first.count(":") == 2 else "%H:%M"]


def _parsed(cells: "Cells", position: int) -> np.ndarray:
    words = cells.columns[position].to_pandas()
    formats = [cells.data["time_format"]] if "time_format" in cells.data else _formats(words[0])
    # A spread of rows rules out most wrong formats at little cost.
    sample = words[:: len(words) // 1000 + 1]

    def read(some: pd.Series, form: str) -> np.ndarray:
        try:
            return np.asarray(
                pd.to_datetime(some, format=form, utc=True, errors="coerce").dt.tz_localize(None)
            )
        except ValueError as error:
            raise InputError(f"data.time_format '{form}' cannot be used: {error}") from error

    failures = {form: np.isnat(read(sample, form)).sum() for form in formats}
    tried = {form: read(words, form) for form in formats if failures[form] == min(failures.values())}
    whole = {form: _elapsed(stamps) for form, stamps in tried.items() if not np.isnat(stamps).any()}
    if not whole:
        wrong = min((np.isnat(stamps) for stamps in tried.values()), key=np.sum)
        raise InputError(
            f"{cells.cell(position, wrong)}, which cannot be read as a time. Mend it, or give its form in "
            "data.time_format, as in '%d/%m/%y %H:%M'."
        )
    first, *others = whole.values()
    if others and (differ := first != others[0]).any():
        raise InputError(
            f"{cells.cell(position, differ)}, where the day or the month may come first. "
            f"Set data.time_format to {' or '.join(map(repr, whole))}."
        )
    return first


def read_times(cells: "Cells", position: int, mark: str) -> np.ndarray:
    """Seconds from any origin, or the column's own numbers."""
    column = cells.columns[position]
    if column.null_count:
        raise InputError(
            f"{cells.cell(position, np.asarray(column.is_null()))}. Give the row a time, or remove it."
        )
    if pa.types.is_time(column.type):
        return np.asarray(column.cast(pa.time64("ns")).cast(pa.int64())) / 1e9
    if pa.types.is_temporal(column.type):
        return _elapsed(np.asarray(column))
    if "time_format" in cells.data:
        cells.columns[position] = column.cast(pa.string())
        return _parsed(cells, position)
    if is_number(cells, position):
        times = cells.numbers(position, mark).astype(np.float64)
        if (wrong := ~np.isfinite(times)).any():
            raise InputError(f"{cells.cell(position, wrong)}. Give the row a time, or remove it.")
        return times
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            column[:1].cast(pa.timestamp("ns", zone))
            return _elapsed(np.asarray(column.cast(pa.timestamp("ns", zone))))
    return _parsed(cells, position)


def is_number(cells: "Cells", position: int) -> bool:
    return as_number(str(cells.columns[position][0].as_py()).replace(",", ".")) is not None
