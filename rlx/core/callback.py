"""What a callback plugin provides: hooks that a run calls as it goes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rlx.core.settings import Settings
from rlx.core.state import Stateful

Metrics = Mapping[str, float]


@dataclass(frozen=True)
class RunView:
    """The run at the moment of a hook."""

    folder: Path
    config: Mapping[str, Any]
    agent: Any
    step: int
    episodes: int
    progress: float
    """The share of the budget that is used."""
    seconds: float
    """Time spent collecting and learning, resumes included."""
    stop: Callable[[str], None]
    """End the run for the given reason. It is checkpointed, scored and exported as at its budget's end."""


class Callback(Stateful):
    """Attributes are checkpointed automatically, apart from those whose names start with an underscore."""

    kind: ClassVar[str] = "callback"
    Config: ClassVar[type[Settings]] = Settings

    def __init__(self, config: Settings) -> None:
        self.config: Any = config

    def _changing(self) -> dict[str, Any]:
        return {name: value for name, value in super()._changing().items() if not name.startswith("_")}

    def on_start(self, run: RunView) -> None:
        """Training begins, or resumes with the attributes restored."""

    def on_evaluation(self, run: RunView, scores: Metrics) -> Metrics | None:
        """A periodic evaluation gave these means, such as `return`. May give metrics to add."""

    def on_metrics(self, run: RunView, row: Metrics) -> Metrics | None:
        """This row is about to be logged. May give metrics to add."""

    def on_checkpoint(self, run: RunView) -> None:
        """A checkpoint is about to be written."""

    def on_end(self, run: RunView, result: Mapping[str, Any]) -> None:
        """The policy is scored and exported. `result` has `eval_return_mean` and the scored `checkpoint`."""
