"""Evaluating, recording and exporting a stored run, for the commands and the Python API alike.

Each checks what it can before it imports torch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.app.display import Display, log
from rlx.app.stored import open_to_play
from rlx.core.errors import require

_FILMED_EPISODES = 3


def evaluate(
    name: str,
    overrides: Sequence[str],
    checkpoint: str | None,
    episodes: int | None,
    stochastic: bool,
    video: bool,
    trust: bool,
) -> dict[str, Any]:
    stored = open_to_play(name, overrides, episodes, trust)
    if video:
        require("imageio_ffmpeg", "video", "A video")
    from rlx.app import policies

    with Display.open(stderr=True) as display, policies.opened(stored, checkpoint) as loaded:
        filmed = {}
        if video:
            from rlx.app import filming

            display.phase("Filming")
            filmed["video"] = str(filming.film(loaded, episodes or _FILMED_EPISODES, stochastic))
            filming.send(loaded, trust, display)
        scores = loaded.score(stochastic)
        result = policies.report(loaded, scores)
    return {"run": str(stored.folder.path)} | result | {"returns": scores.returns} | filmed


def record(
    name: str,
    overrides: Sequence[str],
    output: Path | None,
    episodes: int,
    checkpoint: str | None,
    stochastic: bool,
    min_return: float | None,
    seed: int | None,
    trust: bool,
) -> Path:
    stored = open_to_play(name, overrides, episodes, trust, seeded=False)
    require("minari", "minari", "A dataset")
    from rlx.app import policies, recording

    with Display.open(stderr=True) as display, policies.opened(stored, checkpoint) as loaded:
        path = output or recording.default_path(loaded)
        display.phase(f"Recording {episodes:,} episodes of the checkpoint at step {loaded.checkpoint.step:,}")
        returns = recording.record(loaded, path, episodes, seed, stochastic, min_return)
        log.info("Their mean return is %s.", f"{sum(returns) / episodes:,.1f}")
    return path


def export(name: str, output: Path | None, checkpoint: str | None, trust: bool) -> Path:
    stored = open_to_play(name, [], None, trust)
    from rlx.app import policies

    with Display.open(stderr=True) as display, policies.opened(stored, checkpoint) as loaded:
        path = policies.export_path(loaded, output)
        display.phase(f"Exporting the checkpoint at step {loaded.checkpoint.step:,}")
        loaded.export(path)
    return path
