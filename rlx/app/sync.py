"""`rlx sync`: sending run folders to MLflow, without duplicating what it already has."""

import os
from collections.abc import Sequence

from rlx.app.compare import entries
from rlx.app.display import Display, log
from rlx.app.stored import check_tracking_uri
from rlx.core.errors import InputError, RunError
from rlx.io import tracking
from rlx.io.redaction import redact
from rlx.io.run_folder import OUTPUTS, RunFolder, known_runs
from rlx.io.sweep_folder import SweepFolder


def _folders(names: Sequence[str]) -> list[RunFolder]:
    runs, sweeps = entries.find(names) if names else (known_runs(), [])
    parents = {sweep.path.resolve() for sweep in (*sweeps, *map(SweepFolder.around, runs)) if sweep}
    folders = [*map(RunFolder, runs), *map(SweepFolder, sorted(parents))]
    if not folders:
        raise InputError(f"There is no run under {OUTPUTS.absolute()}. Name the folders to send.")
    return folders if names else [folder for folder in folders if folder.config()["tracking"]["enabled"]]


def sync(names: Sequence[str], uri: str | None, display: Display) -> None:
    targets = {}
    for folder in _folders(names):
        own = None if uri else folder.config()["tracking"]["uri"]
        check_tracking_uri(own, "Name the server with --uri.")
        targets[folder] = tracking.choose_uri(uri or own, folder.path)
    display.phase(f"Sending {len(targets)} runs")
    os.environ.update(tracking.mlflow_environment())
    from rlx.io.mlflow_record import Follower

    follower, failed = Follower(), {}
    for folder, target in targets.items():
        follower.add(folder.path, target)
        follower.update(abandoned=not folder.in_use())
        follower.open.clear()
        if problem := follower.problems.pop(folder.path, None):
            failed[folder.path] = problem
            if len(failed) == 3 == list(targets).index(folder) + 1:
                break  # The server is down, and each further try would wait for it too.
    if failed:
        raise RunError("Not sent:\n" + "\n".join(f"  {path}: {problem}" for path, problem in failed.items()))
    display.clear()
    log.info(
        "%d runs are up to date in %s.", len(targets), redact(" and ".join(sorted(set(targets.values()))))
    )
