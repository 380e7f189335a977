"""The settings of a run. This file imports no torch, so that a mistake is reported at once."""

from dataclasses import field
from typing import Annotated, Literal

from rlx.core.env import Copies
from rlx.core.settings import Count, Range, Settings, Whole, settings

Every = Literal["auto"] | Count | None
Episodes = Annotated[int, Range(ge=1, le=1_000_000)]


@settings
class StopConfig(Settings):
    return_: Annotated[float, Range()] | None


@settings
class EvalConfig(Settings):
    every: Every
    episodes: Episodes
    final_episodes: Episodes | None
    num_envs: Copies
    max_steps: Count | None
    seed: Annotated[int, Range(ge=0, le=2**28)]
    metric: str
    select: Literal["best", "last"]


@settings
class CheckpointConfig(Settings):
    every: Every
    keep: Count


@settings
class PretrainConfig(Settings):
    updates: Whole = 0


@settings
class LearnerConfig(Settings):
    devices: Annotated[int, Range(ge=1, le=16)] = 1


@settings
class LoopConfig(Settings):
    """What the engine reads. The app adds the rest."""

    steps: Count | None
    episodes: Count | None
    stop: StopConfig
    seed: Annotated[int, Range(ge=0, lt=2**32)]
    device: str
    threads: Literal["auto"] | Annotated[int, Range(ge=1, le=1024)]
    compile: Literal["auto"] | bool
    precision: Literal["auto", "fp32", "bf16"]
    log_every: Literal["auto"] | Count
    eval: EvalConfig
    checkpoint: CheckpointConfig
    dataset: str | None = None
    pretrain: PretrainConfig = field(default_factory=PretrainConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)

    def __post_init__(self) -> None:
        if self.steps is None and self.episodes is None:
            raise ValueError("the run needs a budget: set steps or episodes")
        if self.stop.return_ is not None and self.eval.every is None:
            raise ValueError("stop.return is checked at periodic evaluations: set eval.every")
        kind, _, index = self.device.partition(":")
        if self.device not in ("auto", "cpu", "cuda") and not (kind == "cuda" and index.isdecimal()):
            raise ValueError(f"device='{self.device}' must be auto, cpu, cuda or cuda:N")

    def progress(self, step: int, episodes: int) -> float:
        """The share of the run that is done, by whichever budget is nearer its end."""
        used = ((step, self.steps), (episodes, self.episodes))
        return max(done / budget for done, budget in used if budget)
