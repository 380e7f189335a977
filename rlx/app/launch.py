"""Starting and resuming a run. All that can be checked without torch is checked here first."""

import contextlib
import dataclasses
import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlx.app.compose import Composed
from rlx.app.display import Display
from rlx.app.plan import Plan, TrackingConfig, check, checked
from rlx.app.stored import Stored, check_tracking_uri, open_run, score_line
from rlx.core.errors import InputError
from rlx.core.ram import usable_ram
from rlx.io import datasets, secret_settings, tracking
from rlx.io.run_folder import RunFolder, check_unused

log = logging.getLogger(__name__)

_LEAST_ROW_BYTES = 12
RESUME_KEYS = (
    *("steps", "episodes", "stop", "checkpoint", "tracking", "log_level", "log_every", "device", "threads"),
    *("compile", "eval.every", "eval.final_episodes", "eval.select", "env.workers", "env.timeout"),
    *("dataset", "callback", "profile", "source.address", "source.colocate", "learner.devices"),
)


@contextlib.contextmanager
def tracked(config: TrackingConfig, wanted: bool, display: Display) -> Iterator[Callable[[RunFolder], None]]:
    """Gives the function that has a run mirrored to MLflow. The mirror starts up while torch does."""
    if not (config.enabled and wanted):
        yield lambda folder: None
        return
    with tracking.Tracker(display.phase) as tracker:
        yield lambda folder: tracker.follow(folder.path, tracking.choose_uri(config.uri, folder.path))


def _longer(folder: RunFolder) -> str:
    """The overrides that would double a finished run."""
    config = folder.config()
    ends = {"episodes": config["episodes"], "stop.return": config["stop"]["return"]}
    lifted = (f"{key}=null" for key, value in ends.items() if value is not None)
    return " ".join([f"steps={2 * folder.summary()['steps']}", *lifted])


def _say_what_next(folder: RunFolder, config: TrackingConfig, display: Display) -> None:
    summary, where = folder.summary(), shlex.quote(str(folder.path))
    display.clear()
    if summary["status"] == "finished":
        report = f"\nReport: {folder.report_file}" * folder.report_file.exists()
        log.info("\n%s\nRun folder: %s%s\nNext:", score_line(summary), folder.path, report)
        commands = f"rlx eval {where}", f"rlx resume {where} {_longer(folder)}"
        if "fit" in summary:
            commands = (
                f"rlx train env=graph env.model={where} env.control=NODE env.reward=FILE",
                f"rlx export {where}",
            )
        for command in (*commands, *["rlx ui"] * config.enabled):
            log.info("  %s", command)


def train(composed: Composed, notes: dict[str, Any] | None = None, track: bool = True) -> RunFolder:
    """Do a new run. `notes` go into its summary, and with `track` false the caller mirrors it to MLflow."""
    early = check(composed.config, quick=True)
    config = early.run
    # Making thousands of env copies takes long, and no row is smaller than this.
    if early.env.config.num_envs * early.agent.config.rollout_steps * _LEAST_ROW_BYTES > usable_ram():
        raise InputError(
            "One rollout is too much for this machine. Lower agent.rollout_steps or env.num_envs."
        )
    if config.run_dir:
        check_unused(Path(config.run_dir).expanduser())
    if config.tracking.enabled and track:
        tracking.choose_uri(config.tracking.uri)
    if config.dataset:
        datasets.find(config.dataset)
    source = RunFolder.find(config.init_from) if config.init_from else None
    with Display.open(config.log_level) as display:
        with early.env.build() as env, tracked(config.tracking, track, display) as follow:
            from rlx.app.training import build

            with build(check(composed.config), env, display) as training:
                training.on_running = follow
                folder = training.start(composed.record, source, notes or {})
        _say_what_next(folder, config.tracking, display)
    return folder


def _as_possible_here(plan: Plan, stored: dict[str, Any]) -> Plan:
    """A run that has moved does without the GPU or compiler that it once asked for. Its config still asks."""
    from rlx.engine import accelerate, hardware

    config = plan.run
    try:
        hardware.choose_device(config.device, 0)
    except InputError:
        config = dataclasses.replace(config, device="auto") if config.device == stored["device"] else config
    try:
        accelerate.check_compiler(config.compile, "cpu")
    except InputError:
        config = dataclasses.replace(config, compile="auto") if stored["compile"] is True else config
    return dataclasses.replace(plan, run=config)


def carry_on(run: Stored, track: bool = True) -> RunFolder:
    """Train a stored run from its last checkpoint to the end of its budget."""
    early = run.plan(quick=True)
    config = early.run
    if config.tracking.enabled and track:
        tracking.choose_uri(config.tracking.uri)
    with Display.open(config.log_level) as display:
        with (
            run.folder.owned(),
            early.env.build() as env,
            tracked(config.tracking, track, display) as follow,
        ):
            run.check_spaces(env)
            from rlx.app.training import build

            plan = _as_possible_here(run.plan(), run.folder.config())
            with build(plan, env, display, run.summary["machine"]) as training:
                training.on_running = follow
                training.resume(run)
        _say_what_next(run.folder, config.tracking, display)
    return run.folder


def _check_dataset(run: Stored, name: str | None, force: bool) -> None:
    recorded = run.summary.get("dataset")
    if bool(name) != bool(recorded):
        raise InputError("A resumed run cannot gain or lose a dataset. Use `rlx train init_from=RUN`.")
    try:
        changed = name and datasets.fingerprint(name) != recorded
    except InputError:
        raise InputError(f"The run's dataset, {name}, is missing. If it moved, add dataset=FOLDER.") from None
    if changed and not force:
        raise InputError(f"The dataset {name} changed since the run began. Add --force to go on with it.")


def _check_tracking(run: Stored, config: TrackingConfig, trust: bool) -> None:
    if config.enabled and not trust and config.uri == run.folder.config()["tracking"]["uri"]:
        check_tracking_uri(config.uri, "Add --trust, or tracking.uri=null.")


def _complete_record(run: Stored, trust: bool) -> None:
    """The kill may have come after training, while MLflow was still being written to."""
    config = checked(TrackingConfig, run.config["tracking"], "tracking")
    if not run.summary.get("mlflow_complete"):
        _check_tracking(run, config, trust)
        with Display.open() as display, tracked(config, True, display) as follow:
            follow(run.folder)


def resume(name: str, arguments: Sequence[str], force: bool = False, trust: bool = False) -> RunFolder:
    refusal = "To train on from these weights with other settings, use `rlx train init_from=RUN`."
    run = open_run(name, arguments, RESUME_KEYS, refusal, trust)
    if run.summary["status"] == "finished" and not arguments:
        _complete_record(run, trust)
        steps = run.summary["steps"]
        print(f"This run finished at step {steps:,}. To train on, add {_longer(run.folder)} or the like.")
        return run.folder
    run.config.update(secret_settings.revealed(run.folder, run.config, trust))
    settings = run.plan(quick=True).run
    if run.changed_code and not force:
        raise InputError(
            f"{', '.join(run.changed_code)} changed since the run began. Add --force to go on with the "
            f"new code, or restore the copy in {run.folder.code}."
        )
    _check_dataset(run, settings.dataset, force)
    _check_tracking(run, settings.tracking, trust)
    return carry_on(run)
