"""Callbacks that end a run before its budget does."""

import logging

from rlx.core import Callback, Count, Metrics, NonNegative, Positive, RunView, Settings, register, settings

log = logging.getLogger(__name__)


@settings
class PlateauConfig(Settings):
    patience: Count = 5
    min_gain: NonNegative = 0.0


@register("plateau")
class Plateau(Callback):
    """Ends the run once `eval.metric` has stopped improving."""

    Config = PlateauConfig

    def __init__(self, config: PlateauConfig) -> None:
        super().__init__(config)
        self.best: float | None = None
        self.waited = 0

    def on_start(self, run: RunView) -> None:
        if run.config["eval"]["every"] is None:
            log.warning("callback=plateau watches periodic evaluations, and eval.every=null has none.")

    def on_evaluation(self, run: RunView, scores: Metrics) -> Metrics | None:
        metric = run.config["eval"]["metric"].removeprefix("eval/")
        if metric not in scores:
            return None
        if self.best is None or scores[metric] > self.best + self.config.min_gain:
            self.best, self.waited = scores[metric], 0
        else:
            self.waited += 1
        if self.waited >= self.config.patience:
            run.stop(f"eval/{metric} has not improved on {self.best:g} in {self.waited} evaluations")
        return {"plateau/waited": self.waited}


@settings
class TimeLimitConfig(Settings):
    seconds: Positive = 3600.0


@register("time_limit")
class TimeLimit(Callback):
    """Ends the run at the first row of metrics after some seconds of training."""

    Config = TimeLimitConfig

    def on_metrics(self, run: RunView, row: Metrics) -> None:
        if run.seconds >= self.config.seconds:
            run.stop(f"it has trained for {run.seconds:,.0f} s")
