"""A fit as a run: it is built, scored and exported in its own way, and kept like any other."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import torch

from rlx.app.graphs import exporting, reports
from rlx.app.training import Training
from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.engine.fitting import make_fit_trainer
from rlx.engine.loop import Trainer
from rlx.graph import process
from rlx.graph.fitter import Fitter, WindowSpec
from rlx.graph.simulated import LoggedProcess
from rlx.graph.simulator import Simulator
from rlx.io.run_folder import RunFolder
from rlx.nn.agent import Agent

log = logging.getLogger(__name__)


class Fitting(Training):
    env: LoggedProcess
    agent: Fitter

    def _make_agent(self) -> tuple[Agent, float]:
        plan, run = self.plan, self.plan.run
        if not (issubclass(plan.agent.cls, Fitter) and isinstance(self.env, LoggedProcess)):
            raise InputError(
                "env=logs and the agents likelihood and adversarial go together, as in `rlx fit GRAPH DATA`."
            )
        if (
            not run.steps
            or run.episodes
            or run.eval.every is None
            or run.eval.select != "last"
            or run.dataset
            or run.pretrain.updates
        ):
            raise InputError(
                "A fit counts `steps`, keeps each node's best weights at every eval.every, and reads "
                "only its logs. "
                "Leave episodes, eval.select, dataset and pretrain alone."
            )
        if plan.actors:
            raise InputError("A fit takes no env steps, so it needs no actors. Use source=local.")
        torch.manual_seed(run.seed)
        self.agent = plan.agent.cls(plan.agent.config, self.env.process, plan.as_dict()["network"]).eval()
        if not run.init_from:
            self.agent.carry_over(None)
        weights = sum(each.numel() for each in self.agent.model.parameters())
        return self.agent, weights * 2 * plan.agent.config.batch_size

    def _make_trainer(
        self, agent: Agent, device: torch.device, dataset: Arrays | None, stack: contextlib.ExitStack
    ) -> Trainer:
        config, memory = self.plan.agent.config, self.plan.memory
        shape = {
            "recording": self.agent.recording,
            "members": self.agent.model.members,
            "horizon": config.horizon,
        }
        spec = WindowSpec({}, config.batch_size, 1, self.plan.run.steps, **shape)
        if memory.target in ("rollout", "replay"):
            raise InputError(f"memory={memory.target} does not suit a fit. Use memory=windows.")
        return make_fit_trainer(self.plan.run, agent, lambda rng: memory.build(spec, rng), device)

    def _check_metric(self) -> None:
        if self.plan.run.eval.metric != "return":
            raise InputError("A fit is judged by its held-out loss alone. Leave eval.metric as it is.")

    def _start_from(self, source: RunFolder) -> None:
        carried = self.agent.carry_over(Simulator.load(source.path))
        if not carried:
            raise InputError(
                f"No node of {source.path} has the name, inputs, columns and network of one here."
            )
        log.info("Carried over from %s: %s.", source.path, ", ".join(carried))

    def _announce(self) -> None:
        logs, threads = self.env.process.logs, self.machine["threads"]
        where = f"{self.machine['gpu'] or 'CPU'} with {threads} thread{'s' * (threads > 1)}"
        rows = f"{len(logs):,} rows in {len(logs.ends):,} trajector{'y' if len(logs.ends) == 1 else 'ies'}"
        log.info(
            "Fitting %s to %s: seed %d, %s.", ", ".join(self.agent.trained), rows, self.plan.run.seed, where
        )

    def _finish(self, folder: RunFolder) -> dict[str, Any]:
        agent, step = self.agent, self.trainer.at.step
        if agent.stalled:
            log.info("No node has improved for a while, so the fit stopped at step %s.", f"{step:,}")
        if not agent.best.isfinite().all():  # A callback may stop it before its first evaluation.
            agent.validate()
        self.display.phase("Checking and exporting the simulator")
        agent.simulator.save_model(folder.path / process.FOLDER)
        metrics = reports.write_fit_report(agent.simulator, folder.report_file)
        try:
            exporting.write(agent.simulator, None, folder, Path(folder.path, exporting.GRAPH_FILE))
        except InputError as error:
            log.warning("No ONNX file was written. %s", error)
        score = {"eval_return_mean": agent.score, "eval_means": {"return": agent.score}}
        return {"checkpoint": step, "fit": metrics} | score
