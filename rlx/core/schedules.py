"""Hyperparameters that change as a run goes on."""

from typing import Annotated

from rlx.core.settings import Range, Settings, settings


@settings
class Schedule(Settings):
    """A straight line from the configured value to `to`, reached after the share `over` of the run."""

    to: Annotated[float, Range()]
    over: Annotated[float, Range(gt=0, le=1)] = 1.0

    def value(self, start: float, progress: float) -> float:
        return start + (self.to - start) * min(progress / self.over, 1.0)
