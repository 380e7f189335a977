"""A controller's actions beside the logged ones."""

from pathlib import Path
from typing import Any

import numpy as np

from rlx.app.compare.tables import inert
from rlx.app.graphs import measures, plots
from rlx.app.graphs.operating import shadow
from rlx.app.graphs.tables import actions_table
from rlx.graph.controls import Controller
from rlx.graph.sources import FileLogs
from rlx.graph.spec import Column
from rlx.graph.windows import Recording
from rlx.io.run_folder import write_atomically

SHOWN_STEPS = 200


class Actions:
    def __init__(
        self, controller: Controller, recording: Recording, starts: np.ndarray, ends: np.ndarray
    ) -> None:
        self.controls, self.logs, self.lengths = controller.controls, recording.logs, ends - starts
        self.rows, chosen = shadow(controller, recording.filled, starts, ends)
        self.columns = [
            (name, column, self.logs.values[name][self.rows, at], chosen[name][:, at])
            for name in self.controls.names
            for at, column in enumerate(self.controls.graph.nodes[name].columns)
        ]
        """Each control column's node, its logged values and the controller's."""

    def summary(self) -> dict[str, list[dict[str, Any]]]:
        found: dict[str, list[dict[str, Any]]] = {}
        for name, column, logged, chosen in self.columns:
            if not (known := ~np.isnan(logged)).any():
                continue
            labels = {np.float32(value): text for value, text in (plots.names_of(column) or {}).items()}
            usual = (measures.consensus(column, values[known]) for values in (logged, chosen))
            theirs, ours = (labels[value] if labels else float(value) for value in usual)  # type: ignore[index]
            gap = float(measures.gaps(column, chosen[known], logged[known]).mean())
            facts = {"logged": theirs, "controller": ours, "difference": gap, "rows": int(known.sum())}
            found.setdefault(name, []).append({"column": column.name, "type": column.type} | facts)
        return found

    def section(self) -> dict[str, Any]:
        """What `controller.html` shows."""
        offsets, charts = np.cumsum(self.lengths) - self.lengths, []
        longest = np.argsort(-self.lengths, kind="stable")[: plots.EXAMPLES - 1]
        parts = [
            slice(offsets[each], offsets[each] + min(self.lengths[each], SHOWN_STEPS)) for each in longest
        ]
        for name, column, logged, chosen in self.columns[: plots.MOST_COLUMNS]:
            charts += [
                plots.over_time(name, column, logged[part], chosen[part], "controller") for part in parts
            ]
            charts.append(plots.histogram(name, column, logged, chosen, "controller"))
        return {"rows": len(self.rows), "table": actions_table(self.summary()), "charts": charts}

    def write_csv(self, path: Path) -> None:
        """No text in it can pass for a spreadsheet's formula."""
        import pandas as pd

        def cells(column: Column, values: np.ndarray) -> Any:
            return (
                pd.Series(values).map(dict(enumerate(map(inert, column.labels)))) if column.labels else values
            )

        logs, rows = self.logs, self.rows
        assert isinstance(logs, FileLogs)
        files = np.array([inert(str(each)) for each in logs.paths], object)
        table = [
            ("file", files[logs.file_ends.searchsorted(rows, "right")]),
            ("row", logs.numbers[rows]),
            ("trajectory", logs.trajectory(rows)),
        ]
        for name in self.controls.measured:
            for at, column in enumerate(self.controls.graph.nodes[name].columns):
                table.append((plots.title(name, column), cells(column, logs.values[name][rows, at])))
        for name, column, *both in self.columns:
            for who, values in zip(("logged", "controller"), both, strict=True):
                table.append((f"{plots.title(name, column)} ({who})", cells(column, values)))
        frame = pd.DataFrame({at: values for at, (_, values) in enumerate(table)})
        text = frame.to_csv(index=False, header=[inert(heading) for heading, _ in table])
        write_atomically(path, text.encode("utf-8-sig"))
