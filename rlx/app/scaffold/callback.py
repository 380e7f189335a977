"""A callback watches a run. Its hooks are on_start, on_evaluation, on_metrics, on_checkpoint and on_end."""

from typing import Annotated

from rlx.core import Callback, Fraction, Metrics, Range, RunView, Settings, register, settings


@settings
class TemplateNameCallbackConfig(Settings):
    smoothing: Fraction
    stop_at: Annotated[float, Range()] | None


@register("template_name")
class TemplateNameCallback(Callback):
    """Logs a smoothed training return, and can end the run on it."""

    Config = TemplateNameCallbackConfig

    def __init__(self, config: TemplateNameCallbackConfig) -> None:
        super().__init__(config)
        self.smoothed: float | None = None  # Attributes are checkpointed for you.

    def on_metrics(self, run: RunView, row: Metrics) -> Metrics | None:
        if "train/return" not in row:
            return None
        before = row["train/return"] if self.smoothed is None else self.smoothed
        self.smoothed = self.config.smoothing * before + (1 - self.config.smoothing) * row["train/return"]
        if self.config.stop_at is not None and self.smoothed >= self.config.stop_at:
            run.stop(f"the smoothed return is {self.smoothed:.1f}")
        return {"template_name/smoothed_return": self.smoothed}
