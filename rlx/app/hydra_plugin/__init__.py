"""The sweeper that Hydra's multirun calls.

It installs as `hydra_plugins.rlx_sweeper`, since Hydra takes plugins from that namespace alone. Every Hydra
program imports it at start, so it imports the rest of rlx only when it sweeps.
"""

from typing import Any

from hydra.plugins import sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class Sweeper(sweeper.Sweeper):
    def __init__(self, params: Any, dry_run: bool) -> None:
        self.params = [f"{key}={value}" for key, value in (params or {}).items()]
        self.dry_run = dry_run

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.context, self.master = hydra_context, config

    def sweep(self, arguments: list[str]) -> None:
        from rlx.app.sweep.command import sweep

        sweep(self.context, self.master, self.params, arguments, self.dry_run)
