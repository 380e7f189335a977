"""One process's part in a run: train it, score it, export it, and keep its folder true."""

import contextlib
import dataclasses
import logging
import os
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from rlx.app import policies, provenance
from rlx.app.building import Built
from rlx.app.callbacks import CheckpointsWithCallbacks
from rlx.app.display import Display, log_to_file, on_last_words
from rlx.app.plan import Plan
from rlx.app.stored import Stored, describe_spaces, is_fit, reopened
from rlx.app.watcher import RunWatcher
from rlx.core.env import Env
from rlx.core.errors import InputError, RunError, describe
from rlx.engine.accelerate import accelerate
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.evaluation import final_seeds
from rlx.engine.loop import load_weights
from rlx.io import own_code, run_folder, secret_settings
from rlx.io.redaction import conceal, redact
from rlx.io.run_folder import RunFolder

log = logging.getLogger(__name__)


class Training(Built):
    def _facts(self) -> dict[str, Any]:
        return {
            "versions": provenance.versions(self.trainer.agent.libraries),
            "machine": self.machine,
            "code": own_code.hashes(self.code),
            "dataset": self.dataset_hash,
        }

    def _store_config(self, folder: RunFolder, config: dict[str, Any]) -> None:
        config["env"]["image_layout"] = self.layouts or "auto"
        secret_settings.store(folder, config)
        own_code.store(folder, self.code)

    def _start_from(self, source: RunFolder) -> None:
        checkpoint = Checkpoints(source.checkpoints).find(source.config()["eval"]["select"])
        load_weights(self.trainer.agent, checkpoint.weights(), f"init_from={self.plan.run.init_from}")
        log.info("Starting from the weights in %s.", checkpoint.path)

    def start(
        self, hydra_record: dict[str, Any], source: RunFolder | None, notes: dict[str, Any]
    ) -> RunFolder:
        """Begin a new run, from the weights of `source` if there is one."""
        plan, run_id = self.plan, run_folder.new_id()
        if source:
            self._start_from(source)
        path = plan.run.run_dir or run_folder.default_path(redact(self.env.id), plan.agent.target, run_id)
        folder = RunFolder(Path(path).expanduser())
        with folder.owned():
            with folder.being_made():
                self._write_first_files(folder, hydra_record)
                if source:
                    # So that the run can resume without the one that it came from.
                    Checkpoints(folder.checkpoints).save(0, self.trainer.agent, self.trainer, None)
                self._write_first_summary(folder, run_id, notes)
            if "swept" not in notes:  # A sweep lists its whole folder.
                folder.list_as_elsewhere()
            with self._recording(folder):
                self._announce()
                self._accelerate(folder, plan.run.compile)
                self._train(folder)
        return folder

    def _write_first_files(self, folder: RunFolder, hydra_record: dict[str, Any]) -> None:
        self._store_config(folder, self.plan.as_dict())
        self.env.store(folder.path)
        (folder.path / ".hydra").mkdir()
        for name, content in redact(hydra_record).items():
            text = yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False)
            run_folder.write_atomically(folder.path / ".hydra" / f"{name}.yaml", text.encode())

    def _write_first_summary(self, folder: RunFolder, run_id: str, notes: dict[str, Any]) -> None:
        folder.update_summary(
            id=run_id,
            started=datetime.now(UTC).isoformat(),
            status="running",
            steps=0,
            eval_return_mean=None,
            checkpoint=None,
            compiled=None,
            train_seconds=0.0,
            mlflow_run_id=None,
            mlflow_complete=False,
            git_commit=provenance.git_commit(),
            resumes=[],
            spaces=describe_spaces(self.env),
            files={os.fspath(file): own_code.file_hash(file) for file in self.env.files},
            **self._facts() | notes,
        )

    def resume(self, run: Stored) -> RunFolder:
        folder, trainer, config = run.folder, self.trainer, self.plan.run
        checkpoints = Checkpoints(folder.checkpoints)
        if saved := checkpoints.latest_state():
            load_weights(trainer.agent, saved[0], str(folder.checkpoints))
            if "callbacks" in saved[1]:
                self.callbacks.load_state_dict(saved[1].pop("callbacks"))
            trainer.load_state_dict(saved[1])
        del saved
        step, before = trainer.collector.steps, folder.config()
        budget_changed = (config.steps, config.episodes) != (before["steps"], before["episodes"])
        had_ended_early = self._ended_early()
        if budget_changed or conceal(self.callbacks.config["callback"]) != before.get("callback", {}):
            self.callbacks.stopped = None
        if budget_changed:
            trainer.rebudgeted()
        if budget_changed and trainer.done:
            mend = (
                "It has reached stop.return: add stop.return=null."
                if trainer.solved
                else "Give a larger budget."
            )
            raise InputError(f"The run is at step {step:,}, after {trainer.at.episodes:,} episodes. {mend}")

        # The score and the policy on disk describe the run as it was, until it finishes again.
        folder.update_summary(
            status="running",
            steps=step,
            eval_return_mean=None,
            checkpoint=None,
            error=None,
            mlflow_complete=False,
        )
        checkpoints.drop_after(step)
        folder.drop_after(trainer.at.settled_step)
        if had_ended_early and not self._ended_early():  # Or else a kill would bring that ending back.
            CheckpointsWithCallbacks(folder.checkpoints, self.callbacks).save(
                step, trainer.agent, trainer, trainer.at.best_step
            )
        self._store_config(folder, run.to_store())
        with self._recording(folder):
            log.info("Resuming %s from step %s.", folder.path, f"{step:,}")
            if restarted := trainer.collector.restarted:
                log.warning(
                    "The env %s could not be restored exactly, so %d of its %d copies start a new episode.",
                    *(self.env.id, len(restarted), self.env.num_envs),
                )
            if budget_changed:
                log.info("The budget has changed, so the schedules are worked out again for it.")
            stays_eager = config.compile == "auto" and run.summary["compiled"] is False
            compiled = self._accelerate(folder, False if stays_eager else config.compile)
            changes = provenance.differences(run.summary, self._facts() | {"compiled": compiled})
            if changes:
                listed = "; ".join(f"{key} was {old} and is {new}" for key, (old, new) in changes.items())
                log.warning("The run goes on, but not bit for bit: %s.", listed)
            entry = {"step": step, "changes": changes, "restarted_envs": restarted}
            folder.update_summary(resumes=[*run.summary["resumes"], entry], **self._facts())
            self._train(folder)
        return folder

    def _ended_early(self) -> bool:
        return self.callbacks.stopped is not None or (self.trainer.done and self.trainer.progress < 1)

    def _announce(self) -> None:
        plan, count, threads = self.plan, self.env.num_envs * (self.plan.actors or 1), self.machine["threads"]
        copies = f"{count} env {'copy' if count == 1 else 'copies'}"
        where = f"{self.machine['gpu'] or 'CPU'} with {threads} thread{'s' * (threads > 1)}"
        log.info(
            "Training %s on %s: %s, seed %d, %s.",
            plan.agent.target,
            self.env.id,
            copies,
            plan.run.seed,
            where,
        )
        for leaf in self.env.observations:
            if layout := self.layouts.get(leaf.name):
                reading = "a flat vector" if layout == "flat" else f"an image in {layout.upper()} order"
                log.info(
                    "'%s' %s is read as %s; env.image_layout changes that.", leaf.name, leaf.shape, reading
                )

    def _accelerate(self, folder: RunFolder, wanted: Any) -> bool:
        compiled = accelerate(self.trainer.steps, wanted, self.display.phase, self.most_threads)
        folder.update_summary(compiled=compiled)
        return compiled

    @contextlib.contextmanager
    def _recording(self, folder: RunFolder) -> Iterator[None]:
        """Log to the folder, and record how the work inside ends."""
        where = shlex.quote(os.fspath(folder.path))

        def record_failure(reason: str) -> None:
            with contextlib.suppress(OSError):  # The failure may be a full disk.
                folder.update_summary(status="failed", error=redact(reason))

        def abandon(reason: str) -> None:
            place = f"That was after step {self.trainer.collector.steps:,}"
            log.error("%s. The log and any checkpoints are in %s", place, where)
            record_failure(f"{reason}. {place}.")

        with log_to_file(folder.log_file), on_last_words(abandon):
            try:
                self.on_running(folder)
                yield
            except KeyboardInterrupt:
                folder.update_summary(status="interrupted")
                log.warning("Interrupted. To go on: rlx resume %s", where)
                raise
            except Exception as error:
                log.error(
                    "The run failed:", exc_info=True, extra={"file_only": self.plan.run.log_level != "debug"}
                )
                record_failure(describe(error))
                if isinstance(error, InputError):
                    raise
                then = f"\nTo go on: rlx resume {where}" * isinstance(error, OSError)
                raise RunError(
                    f"{describe(error)}\nThe log and any checkpoints are in {where}{then}"
                ) from error

    def _train(self, folder: RunFolder) -> None:
        trainer, callbacks = self.trainer, self.callbacks
        watcher = RunWatcher(folder, self.display, callbacks)
        if (early := trainer.pretraining) and early.done < early.updates:
            self.display.phase(f"Pretraining for {early.updates - early.done:,} updates")
        with watcher.watching(self.plan.run):
            ended = trainer.run(CheckpointsWithCallbacks(folder.checkpoints, callbacks), watcher)
        if callbacks.stopped:
            log.info("Stopped at step %s by the callback %s.", f"{trainer.at.step:,}", callbacks.stopped)
        elif not ended:
            if not watcher.pruned:
                raise KeyboardInterrupt
            folder.update_summary(status="pruned")
            return
        if trainer.solved:
            log.info("Reached stop.return at step %s.", f"{trainer.at.step:,}")
        result = self._finish(folder) | {"stopped_by": redact(callbacks.stopped)}
        callbacks.call(folder.path, "on_end", result)
        folder.update_summary(status="finished", **result)

    def _finish(self, folder: RunFolder) -> dict[str, Any]:
        """Score and export. Gives what the summary says of the result."""
        self.display.phase("Scoring and exporting the policy")
        # From the run's own copies, since the env's files may have changed or moved by now.
        plan = reopened(self.plan, folder)
        with policies.make_eval_env(plan, final_seeds(plan.run.eval)) as env:
            loaded = dataclasses.replace(policies.load(folder, plan, env), plan=self.plan)
            scores = loaded.score()
            loaded.export(folder.policy_file, scores)
            return policies.report(loaded, scores) | policies.assess(loaded, folder.report_file)


def build(plan: Plan, env: Env, display: Display, earlier: dict[str, Any] | None = None) -> Training:
    if is_fit(plan.as_dict()):
        from rlx.app.graphs.fitting import Fitting

        return Fitting(plan, env, display, earlier)
    return Training(plan, env, display, earlier)
