"""Scoring and exporting a run's checkpoint: `rlx eval`, `rlx export`, and the end of every training."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from rlx.app.plan import Plan
from rlx.app.stored import Stored, describe_spaces
from rlx.core.cores import usable_cores
from rlx.core.env import Env
from rlx.engine import hardware
from rlx.engine.assembly import make_agent
from rlx.engine.checkpoints import Checkpoint, Checkpoints
from rlx.engine.evaluation import Scores, evaluate, final_seeds
from rlx.engine.loop import load_weights
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder, output_path
from rlx.nn.agent import Agent
from rlx.nn.inputs import image_layouts
from rlx.nn.shipped import ShippedPolicy

log = logging.getLogger(__name__)
_EXPORT_CHECK_STEPS = 64


def make_eval_env(plan: Plan, seeds: Sized) -> Env:
    """No more copies than there are episodes to play, since idle ones cost time too."""
    copies = min(plan.run.eval.num_envs, len(seeds))
    return plan.env.cls(dataclasses.replace(plan.env.cls.for_evaluation(plan.env.config), num_envs=copies))


@dataclass(frozen=True)
class Loaded:
    """An agent with one checkpoint's weights and normalisers, and an env to try it in."""

    folder: RunFolder
    plan: Plan
    checkpoint: Checkpoint
    agent: Agent
    env: Env

    def score(self, stochastic: bool = False) -> Scores:
        config = self.plan.run.eval
        scores = evaluate(self.agent.policy, self.env, final_seeds(config), config.max_steps, stochastic)
        if scores.cut_short:
            log.warning("%d episodes had not ended at eval.max_steps, and were cut short.", scores.cut_short)
        return scores

    def export(self, path: Path, scores: Scores | None = None) -> None:
        from rlx.io.onnx_export import export

        if scores is None:
            seeds = final_seeds(self.plan.run.eval)[: self.env.num_envs]
            scores = evaluate(self.agent.policy, self.env, seeds, _EXPORT_CHECK_STEPS)
        summary = self.folder.summary()
        metadata = {
            "run_id": summary["id"],
            "mlflow_run_id": summary["mlflow_run_id"],
            "step": self.checkpoint.step,
            "spaces": describe_spaces(self.env),
            "env": redact(self.plan.as_dict()["env"]),
        }
        if hasattr(self.env, "shipped"):  # An env may name the tensors, and add what it does to an action.
            shipped, seen, described = self.env.shipped(self.agent.policy)
            return export(shipped, seen, metadata | described, path)
        seen = {
            name: np.concatenate([each[name] for each in scores.observations])
            for name in scores.observations[0]
        }
        export(ShippedPolicy(self.agent.policy), seen, metadata, path)


def load(folder: RunFolder, plan: Plan, env: Env, which: str | None = None) -> Loaded:
    """The checkpoint `which`, or the one that `eval.select` chooses, on the CPU."""
    checkpoint = Checkpoints(folder.checkpoints).find(which or plan.run.eval.select)
    layouts = image_layouts(env.observations, plan.env.config.image_layout, env.stacked)
    agent = make_agent(plan.agent, plan.network, env, layouts, plan.run.seed)
    load_weights(agent, checkpoint.weights(), str(checkpoint.path))
    steps = plan.run.steps or folder.summary()["steps"] or 1
    agent.hp.advance(checkpoint.step / steps, warming_up=False)
    return Loaded(folder, plan, checkpoint, agent, env)


@contextlib.contextmanager
def opened(run: Stored, which: str | None) -> Iterator[Loaded]:
    if run.changed_code:
        log.warning("%s changed since the run, and the current code is used.", ", ".join(run.changed_code))
    plan = run.plan()
    # The run's thread count gives the run's score to the last bit.
    threads = min(run.summary["machine"]["threads"], usable_cores())
    with make_eval_env(plan, final_seeds(plan.run.eval)) as env, hardware.tuned(threads):
        run.check_spaces(env)
        yield load(run.folder, plan, env, which)


def report(loaded: Loaded, scores: Scores) -> dict[str, Any]:
    returns = scores.returns
    return {
        "checkpoint": loaded.checkpoint.step,
        "eval_return_mean": scores.means()["return"],
        "eval_return_std": float(np.std(returns)),
        "eval_episodes": len(returns),
        "eval_seed": loaded.plan.run.eval.seed,
        "eval_means": scores.means(),
    }


def assess(loaded: Loaded, report_file: Path | None) -> dict[str, Any]:
    """For a controller that was trained in a simulator: its forecast, with a report if a file is named."""
    if not hasattr(loaded.env, "simulator"):
        return {}
    from rlx.app.graphs import forecast, reports

    found = forecast.forecast(loaded.agent.policy, cast(Any, loaded.env), loaded.plan.run.eval.seed)
    if report_file:
        reports.write_controller_report(loaded, found, report_file)
    return {"forecast": found}


def export_path(loaded: Loaded, output: Path | None) -> Path:
    """`policy.onnx` is always the checkpoint that was scored, so any other gets a name of its own."""
    folder, step = loaded.folder, loaded.checkpoint.step
    scored = step == folder.summary().get("checkpoint") or output is not None
    return output_path(output, folder.policy_file if scored else folder.path / f"policy-{step}.onnx")
