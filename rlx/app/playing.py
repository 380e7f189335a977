"""Evaluating, recording and exporting a stored run, for the commands and the Python API alike.

Each checks what it can before it imports torch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.app.display import Display, log
from rlx.app.graphs import commands as graphs
from rlx.app.graphs import tables
from rlx.app.stored import is_fit, open_to_play, score_line
from rlx.core.errors import InputError, require
from rlx.io.run_folder import RunFolder

_FILMED_EPISODES = 3


def _refuse(why: str, options: dict[str, Any]) -> None:
    if given := [option for option, value in options.items() if value]:
        raise InputError(f"{why}. Remove {given[0]}.")


def need_policy(name: str) -> None:
    if is_fit(RunFolder.find(name).config()):
        raise InputError(
            f"{name} is a fit, which has no policy. Train one in it with `rlx train env=graph`, "
            "or step it with rlx.graph.Simulator."
        )


def evaluate(
    name: str,
    overrides: Sequence[str],
    checkpoint: str | None,
    episodes: int | None,
    stochastic: bool,
    video: bool,
    trust: bool,
    data: Sequence[Path] = (),
    output: Path | None = None,
) -> dict[str, Any]:
    folder, playing = (
        RunFolder.find(name),
        {"--episodes": episodes, "--stochastic": stochastic, "--video": video},
    )
    if output and not data:
        raise InputError("-o names the report on new logs, so it goes with --data.")
    if fit := is_fit(folder.config()):
        options = playing | {"--checkpoint": checkpoint} | dict.fromkeys(overrides, True)
        _refuse("A fit plays no episodes and keeps one simulator, which only --data FILE tests anew", options)
    if data:
        _refuse("With --data no episodes are played", playing)
        return graphs.evaluate(name, data, output, overrides, checkpoint, trust)
    if fit:
        return graphs.stored_metrics(folder)
    if folder.simulator.is_dir():
        _refuse("A learned simulator has no pictures", {"--video": video})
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
        result = policies.report(loaded, scores) | policies.assess(loaded, None)
    return {"run": str(stored.folder.path)} | result | {"returns": scores.returns} | filmed


def as_text(result: dict[str, Any]) -> str:
    """What `rlx eval` prints of the result of `evaluate`."""
    if "fit" in result:
        return f"{tables.fit_text(result['fit'])}\nReport: {result['report']}"
    if "actions" in result:
        table = tables.as_text(tables.actions_table(result["actions"]))
        return f"{table}\nReport: {result['report']}\nActions: {result['csv']}"
    lines = [score_line(result | {"forecast": None})]
    lines += [f"Mean {name}: {mean:,.4g}" for name, mean in result["eval_means"].items() if name != "return"]
    lines += [score_line(result)] if "forecast" in result else []
    lines += [f"Video: {result['video']}"] if "video" in result else []
    return "\n".join(lines)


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
    need_policy(name)
    stored = open_to_play(name, overrides, episodes, trust, seeded=False)
    require("minari", "minari", "A dataset")
    from rlx.app import policies, recording

    with Display.open(stderr=True) as display, policies.opened(stored, checkpoint) as loaded:
        path = output or recording.default_path(loaded)
        display.phase(f"Recording {episodes:,} episodes of the checkpoint at step {loaded.checkpoint.step:,}")
        returns = recording.record(loaded, path, episodes, seed, stochastic, min_return)
        log.info("Their mean return is %s.", f"{sum(returns) / episodes:,.1f}")
    return path


def export(
    name: str,
    output: Path | None,
    checkpoint: str | None,
    trust: bool,
    graph: bool = False,
    node: str | None = None,
) -> Path:
    if graph and node is not None:
        raise InputError("Give --graph or --node, not both.")
    if graph or node is not None or is_fit(RunFolder.find(name).config()):
        _refuse("A run keeps one simulator, with each node's best weights", {"--checkpoint": checkpoint})
        return graphs.export(name, node, output, trust)
    stored = open_to_play(name, [], None, trust)
    from rlx.app import policies

    with Display.open(stderr=True) as display, policies.opened(stored, checkpoint) as loaded:
        path = policies.export_path(loaded, output)
        display.phase(f"Exporting the checkpoint at step {loaded.checkpoint.step:,}")
        loaded.export(path)
    return path
