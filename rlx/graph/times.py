"""A table's timestamps as seconds."""

import contextlib
import math
import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from rlx.core.errors import InputError
from rlx.graph.entries import as_number
from rlx.graph.sources import AmbiguousError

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
    """The forms that a timestamp may have. One that starts with the year has the month next."""
    if half := re.fullmatch(r"(.*?)( ?)[AP]M", first, re.IGNORECASE):
        return [f"{each.replace('%H', '%I')}{half[2]}%p" for each in _formats(half[1])]
    if short := re.fullmatch(r"\d\d?([/.-])\d\d?\1\d\d( .*)?", first):
        clock = f" {_formats(short[2].strip())[0]}" if short[2] else ""
        orders = (("%m", "%d", "%y"), ("%d", "%m", "%y"), ("%y", "%m", "%d"))
        return [short[1].join(order) + clock for order in orders]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in (False, True)]
    found = [each for each in dict.fromkeys(guesses) if each and not re.match("%Y.?%d", each)]
    return found or ["%H:%M:%S" if first.count(":") == 2 else "%H:%M"]


def _stamps(words: Any, form: str) -> np.ndarray:
    """NaT where a cell is not of that form."""
    quick = pc.strptime(words, form, "s", error_is_null=True)
    stamps = np.asarray(quick).astype("datetime64[us]")
    # Arrow is far quicker, but has no fractions of a second, and takes 31 April for 1 May.
    unsure = np.asarray(pc.less_equal(pc.day(quick), 3).fill_null(True))
    try:
        careful = pd.to_datetime(words.filter(unsure).to_pandas(), format=form, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"data.time_format '{form}' cannot be used: {error}") from error
    stamps[unsure] = careful.dt.tz_localize(None)
    return stamps


def _parsed(cells: "Cells", position: int) -> np.ndarray:
    words = cells.columns[position]
    formats = [cells.data["time_format"]] if "time_format" in cells.data else _formats(words[0].as_py())
    # A spread of rows rules out most wrong formats at little cost.
    sample = words[:: len(words) // 1000 + 1]
    failures = {form: np.isnat(_stamps(sample, form)).sum() for form in formats}
    tried = {form: _stamps(words, form) for form in formats if failures[form] == min(failures.values())}
    whole = {form: _elapsed(stamps) for form, stamps in tried.items() if not np.isnat(stamps).any()}
    if not whole:
        wrong = min((np.isnat(stamps) for stamps in tried.values()), key=np.sum)
        raise InputError(
            f"{cells.cell(position, wrong)}, which cannot be read as a time. Mend it, or give its form in "
            "data.time_format, as in '%d/%m/%y %H:%M'."
        )
    first, *others = whole.values()
    if others and (differ := (first != np.array(others)).any(0)).any():
        raise AmbiguousError(
            f"{cells.cell(position, differ)}, where the day or the month may come first. "
            f"Set data.time_format to {' or '.join(map(repr, whole))}.",
            "time_format",
            min(whole, key=lambda form: np.ptp(whole[form])),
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
