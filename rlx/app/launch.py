"""Starting and resuming a run. All that can be checked without torch is checked here first."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rlx.app.compose import Composed
from rlx.app.display import Display
from rlx.app.plan import check
from rlx.app.stored import open_run
from rlx.core.errors import InputError
from rlx.io import own_code, tracking
from rlx.io.run_folder import RunFolder, check_unused

log = logging.getLogger(__name__)

RESUME_KEYS = (
    *("steps", "episodes", "stop", "checkpoint", "tracking", "log_level", "log_every", "device", "threads"),
    *("compile", "eval.every", "eval.final_episodes", "eval.select", "env.workers", "env.timeout"),
)


def train(composed: Composed) -> RunFolder:
    early = check(composed.config, quick=True)
    config = early.run
    if config.run_dir:
        check_unused(Path(config.run_dir).expanduser())
    if config.tracking.enabled:
        tracking.choose_uri(config.tracking.uri)
    source = RunFolder.find(config.init_from) if config.init_from else None
    with Display.open(config.log_level) as display, early.env.build() as env:
        from rlx.app.training import Training

        with Training(check(composed.config), env, display) as training:
            return training.start(composed.record, source)


def resume(name: str, arguments: Sequence[str], force: bool = False, trust: bool = False) -> RunFolder:
    refusal = "To train on from these weights with other settings, use `rlx train init_from=RUN`."
    run = open_run(name, arguments, RESUME_KEYS, refusal, trust)
    early = run.plan(quick=True)
    config = early.run
    with Display.open(config.log_level) as display, run.folder.owned():
        if run.summary["status"] == "finished" and not arguments:
            steps = run.summary["steps"]
            log.info(
                "This run finished at step %s. To train on, add steps=%d or the like.",
                f"{steps:,}",
                2 * steps,
            )
            return run.folder
        if run.changed_code and not force:
            raise InputError(
                f"{', '.join(run.changed_code)} changed since the run began. Add --force to go on with the "
                f"new code, or restore the copy in {run.folder.code}."
            )
        uri = config.tracking.uri
        stored_uri = config.tracking.enabled and uri and uri == run.folder.config()["tracking"]["uri"]
        if uri and stored_uri and not trust and not own_code.trusted(uri.encode()):
            raise InputError(
                f"This run logs to {uri}, which you have not used before and which would get your MLflow "
                "credentials. Add --trust, or tracking.uri=null."
            )
        with early.env.build() as env:
            run.check_spaces(env)
            from rlx.app.training import Training

            with Training(run.plan(), env, display, run.summary["machine"]) as training:
                return training.resume(run)
