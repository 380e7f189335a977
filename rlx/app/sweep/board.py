"""What the terminal shows while a sweep runs."""

import time
from collections import Counter
from collections.abc import Collection

from rich.table import Table

from rlx.app.display import Display, log
from rlx.app.sweep.jobs import Job

_ROWS = 20
_REDRAW_SECONDS = 0.25


class Board:
    """A live table of the running jobs on a terminal, and everywhere a line as each job ends."""

    def __init__(self, display: Display) -> None:
        self.display = display
        self._drawn_at = 0.0

    def draw(self, running: list[Job], jobs: Collection[Job]) -> None:
        if not self.display.live or time.monotonic() - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at = time.monotonic()
        counts = ", ".join(
            f"{count} {status}" for status, count in sorted(Counter(j.status for j in jobs).items())
        )
        table = Table("job", "slot", "step", "return", "last evaluation", box=None, caption=counts)
        table.caption_justify = "left"
        for job in running[:_ROWS]:
            budget = f" of {job.config['steps']:,}" if job.config["steps"] else ""
            numbers = job.train_return, next(reversed(job.evaluations.values()), None)
            shown = ("-" if number is None else f"{number:,.1f}" for number in numbers)
            table.add_row(job.label, job.slot, f"{job.step:,}{budget}" if job.step else "starting", *shown)
        self.display.show(table)

    def ended(self, job: Job) -> None:
        outcome = (
            f"{job.metric} {job.score:,.4g}"
            if job.score is not None
            else job.error or f"at step {job.step:,}"
        )
        log.info("%-8s  %s: %s", job.status, job.label, outcome)
