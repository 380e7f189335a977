"""`rlx eval --video`: filming a policy, and logging the film."""

import dataclasses
import itertools
from pathlib import Path

from rlx.app.display import Display, log
from rlx.app.policies import Loaded
from rlx.app.stored import check_tracking_uri
from rlx.core.errors import InputError
from rlx.engine.evaluation import evaluate, final_seeds
from rlx.io import tracking, video


def film(loaded: Loaded, count: int, stochastic: bool) -> Path:
    """Film the first `count` episodes of the final score, one after another, in a new file."""
    choice, config, step = loaded.plan.env, loaded.plan.run.eval, loaded.checkpoint.step
    paths = (loaded.folder.videos / f"step-{step}{f'-{n}' * (n > 1)}.mp4" for n in itertools.count(1))
    path = next(path for path in paths if not path.exists())
    filmed = choice.cls.filmed(dataclasses.replace(choice.config, num_envs=1))
    with choice.cls(filmed) as env, video.written(path) as add:

        def before_acting() -> bool:
            add(*env.picture())  # After a step, the env may already show its next episode.
            return False

        seeds = final_seeds(config)[:count]
        evaluate(loaded.agent.policy, env, seeds, config.max_steps, stochastic, before_acting)
    return path


def send(loaded: Loaded, trust: bool, display: Display) -> None:
    """Bring the run's MLflow record up to date. A run that is still training does that when it ends."""
    folder, config = loaded.folder, loaded.plan.run.tracking
    if not config.enabled or folder.in_use():
        return
    try:
        check_tracking_uri(None if trust else config.uri, "Send it with `rlx sync RUN --uri URI`.")
        uri = tracking.choose_uri(config.uri, folder.path)
    except InputError as error:
        log.warning("The video is not in MLflow. %s", error)
        return
    with tracking.Tracker(display.phase, niceness=0) as tracker:
        tracker.follow(folder.path, uri)
