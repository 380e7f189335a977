"""What each column of a table of logs seems to be."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlx.core.errors import InputError
from rlx.graph.cells import Cells, fold
from rlx.graph.entries import as_number
from rlx.graph.sources import AmbiguousError
from rlx.graph.times import is_number, read_times

T = TypeVar("T")
_TIME = r"t|ts|(.*[ _])?(time|timestamp|datetime|date|step|timestep)( ?[(\[].*|_(s|ms|min|h|utc))?"
_TRAJECTORY = r"id|(trajectory|traj|episode|ep|batch|run|trial|lot|session)[ _]?(id|no|nr|number)?"
_NO_NODE = r"|index|done|unnamed: \d+|__index_level_\d+__"
_MOST_LABELS, _MOST_LEVELS, _MOST_WORDS = 30, 5, 5
_SENTINELS = (-999, -9999, -99999)


class Guesses:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.data = cells, cells.data
        self.doubts: list[str] = []
        self.columns: dict[str, dict[str, Any]] = {}
        """By header, as a graph file gives them but for `dim`."""
        named = {at: fold(header) for at, header in enumerate(cells.headers)}
        cells.drop_empty_rows()
        self.left = {
            at: name
            for at, name in named.items()
            if (not re.fullmatch(_NO_NODE, name) or pa.types.is_timestamp(cells.columns[at].type))
            and not (name.startswith("next_") and name.removeprefix("next_") in named.values())
            and cells.columns[at].null_count < len(cells.rows)
            and not (pa.types.is_nested(cells.columns[at].type) or pa.types.is_binary(cells.columns[at].type))
        }
        if not cells.headers[0] and cells.columns[0].null_count == 0 and not is_number(cells, 0):
            self.doubts.append("The first column has no header. Give it one if it is to be data.time.")
        self.mark = self._settled(lambda: cells.decimal_mark(self.left))
        self._find_order()
        for position in self.left:
            if found := self._column(position):
                self.columns[cells.headers[position]] = found
            else:
                self.doubts.append(
                    f"'{cells.headers[position]}' is left out: it is neither numbers nor a category."
                )

    def _settled(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except AmbiguousError as error:
            self.data[error.key] = error.likely
            self.doubts.append(
                f"The file does not settle data.{error.key}. Check the guess, '{error.likely}'."
            )
            return read()

    def _times(self, position: int) -> np.ndarray | None:
        column = self.cells.columns[position]
        named = re.fullmatch(_TIME, self.left[position])
        if not (named or pa.types.is_temporal(column.type) or not is_number(self.cells, position)):
            return None
        try:
            return self._settled(lambda: read_times(self.cells, position, self.mark))
        except InputError as error:
            if named:
                self.doubts.append(f"'{self.cells.headers[position]}' is not used as data.time. {error}")
                del self.left[position]
            return None

    def _find_order(self) -> None:
        cells = self.cells
        ids = {
            at: np.asarray(pc.index_in(column, pc.unique(column)))
            for at, column in cells.columns.items()
            if at in self.left and not column.null_count
        }
        ids = {at: each for at, each in ids.items() if 2 * (each.max() + 1) <= len(each)}
        trajectory = next((at for at in ids if re.fullmatch(_TRAJECTORY, self.left[at])), None)
        tried_times = {at: self._times(at) for at in list(self.left) if at != trajectory}
        clocks = {at: times for at, times in tried_times.items() if times is not None}
        self.left = {at: name for at, name in self.left.items() if at not in clocks}
        for position, times in clocks.items():
            if "time" in self.data:
                break
            # Times that repeat call for a column that tells their rows apart.
            tried = (
                [trajectory] if trajectory is not None else [None, *sorted(ids, key=lambda at: ids[at].max())]
            )
            for each in [at for at in tried if at is None or at in self.left]:
                if len(np.unique(times + 1j * ids.get(-1 if each is None else each, 0))) == len(times):
                    self.data["time"], trajectory = cells.headers[position], each
                    break
            else:
                self.data.pop("time_format", None)
                self.doubts.append(
                    f"'{cells.headers[position]}' has duplicates, so it is not used as data.time."
                )
        if trajectory is not None:
            self.data["trajectory"] = cells.headers[trajectory]
            del self.left[trajectory]

    def _missing(self, words: list[str]) -> None:
        if words:
            self.data["missing"] = list(dict.fromkeys([*self.data.get("missing", ()), *words]))

    def _column(self, position: int) -> dict[str, Any] | None:
        cells = self.cells
        try:
            numbers = cells.numbers(position, self.mark)
        except InputError:
            if not cells.is_text(position):
                return None
            seen = pc.unique(cells.columns[position]).drop_null().to_pylist()
            words = sorted(each for each in seen if as_number(re.sub("[., ]", "", each)) is None)
            if len(seen) <= 2 * len(words):
                return {"type": "category", "values": sorted(seen)} if len(seen) <= _MOST_LABELS else None
            if len(words) > _MOST_WORDS:
                return None
            self._missing(words)
            cells.tidy(position)
            numbers = cells.numbers(position, self.mark)
        levels = np.unique(numbers[~np.isnan(numbers)])
        unread = np.isin(levels, _SENTINELS) | np.isinf(levels)
        self._missing([f"{each:g}" for each in levels[unread]])
        levels = levels[~unread]
        if 2 <= len(levels) <= min(_MOST_LEVELS, len(numbers) // 4) and (levels == levels.round()).all():
            return {"type": "category", "values": levels.astype(int).tolist()}
        return {"type": "continuous"} if len(levels) else None
