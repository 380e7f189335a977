"""rlx, through `rlx.train` and a callback."""

import tempfile
import time
from collections.abc import Callable
from typing import ClassVar
from unittest import mock

import torch

import rlx
from peers.job import Job
from rlx.core import Callback, Metrics, RunView
from rlx.engine.hardware import most_threads
from rlx.engine.loop import Trainer

_LEAST_SECONDS = 0.5


class Laps(Callback):
    on_row: ClassVar[Callable[[RunView, Metrics], None]]

    def on_start(self, run: RunView) -> None:
        Laps.on_row(run, {})

    def on_metrics(self, run: RunView, row: Metrics) -> None:
        Laps.on_row(run, row)


class Side:
    def __init__(self, job: Job, seed: int) -> None:
        self.overrides = [*job.overrides, f"seed={seed}", f"log_every={job.lap}"]

    def train(self, on_lap: Callable[[int], None]) -> None:
        def on_row(run: RunView, row: Metrics) -> None:
            self.step, self.row = run.step, row
            on_lap(run.step)

        Laps.on_row = on_row
        quiet = ["tracking.enabled=false", "checkpoint.every=null", "log_level=warning"]
        # A callback is not shown the learner, which has the counts.
        spying = mock.patch.object(Trainer, "run", autospec=True, side_effect=Trainer.run)
        with spying as self.spy, tempfile.TemporaryDirectory() as folder:
            rlx.train(*self.overrides, *quiet, f"callback.laps._target_={__name__}.Laps", run_dir=folder)

    @property
    def trainer(self) -> Trainer:
        return self.spy.call_args.args[0]

    def facts(self) -> dict:
        learner, (leaf,) = self.trainer.learner, self.trainer.eval_env.observations
        return {
            "parameters": sum(each.numel() for each in learner.agent.parameters() if each.requires_grad),
            "batch": learner.batch_size,
            "envs": learner.num_envs,
            "observation": leaf.shape,
            "threads": most_threads(self.trainer.config.threads, torch.get_num_threads()),
        }

    def updates(self) -> int:
        return self.trainer.learner.state_dict()["done"]

    def score(self) -> float:
        return self.row["eval/return"]

    def time_update(self) -> dict:
        """The mean seconds and FLOPs of an update, drawing its batch included. This leaves the run eager."""
        from torch.utils.flop_counter import FlopCounterMode

        learner = self.trainer.learner
        started, done = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < _LEAST_SECONDS:
            learner.practise(learner.updates, self.step)
            done += learner.updates
        for step in learner.steps:
            step.use_eager()
        period = getattr(learner.config, "policy_delay", 1)
        with FlopCounterMode(display=False) as counter:
            learner.practise(period, self.step)
        return {"seconds": seconds / done, "flops": counter.get_total_flops() / period}
