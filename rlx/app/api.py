"""The Python API, `rlx.train` and `rlx.load`. It calls what the commands call."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from rlx.app import launch, playing, policies
from rlx.app.compose import SWEEP_KEYS, compose
from rlx.app.isolation import isolated
from rlx.app.overrides import quoted
from rlx.app.stored import open_to_play
from rlx.core.errors import InputError, RunError, describe
from rlx.core.spaces import MASK, flat_mask
from rlx.io.flat import flatten
from rlx.io.own_code import use_working_directory
from rlx.io.run_folder import RunFolder

__all__ = ["InputError", "Run", "RunError", "load", "train"]
PathLike = str | os.PathLike[str]


def _text(value: Any) -> str:
    """A value in Hydra's grammar."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, str | os.PathLike):
        return quoted(os.fspath(value))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_text(item)}' for key, item in value.items())}}}"
    if not isinstance(value, int | float | None):
        raise InputError(f"A setting cannot be a {type(value).__name__}. Use text, numbers, lists and dicts.")
    return "null" if value is None else str(value).lower()


def _arguments(overrides: Sequence[str], settings: dict[str, Any]) -> list[str]:
    if not all(isinstance(each, str) for each in overrides):
        raise InputError('Give each override as an argument of its own, as in ("agent=dqn", "steps=1e4").')
    return [*overrides, *(f"{key}={_text(value)}" for key, value in flatten(settings).items())]


@contextlib.contextmanager
def _as_a_command() -> Iterator[None]:
    with isolated():
        use_working_directory()
        yield


class _Actor:
    """A checkpoint's policy, for one observation at a time."""

    def __init__(self, run: "Run", seed: int | None) -> None:
        from rlx.engine.player import Player

        stored = open_to_play(str(run.path), [], 1, run.trust)  # One env copy shows the spaces.
        with policies.opened(stored, run.checkpoint) as loaded:
            self.observations, self.actions = loaded.env.observations, loaded.env.actions
            self.player = Player(loaded.agent.policy, 1, seed)
        self.mask_key = loaded.plan.mask_key

    def reset(self) -> None:
        self.player.reset()

    def act(self, obs: Any, mask: Any) -> Any:
        if any(leaf.name == MASK for leaf in self.observations):
            mask = obs.get(self.mask_key) if mask is None and isinstance(obs, dict) else mask
            if mask is None:
                raise InputError("This policy needs the env's mask, as in act(obs, info['action_mask']).")
            obs = {"obs": obs, MASK: flat_mask(mask, self.actions.space)}
        try:
            arrays = self.observations.stack([obs])
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"That is not one observation of {self.observations.space}: {describe(error)}"
            ) from error
        return self.actions.unstack(self.player.act(arrays))[0]


class _Controller:
    """A controller as it is exported, with values by node."""

    def __init__(self, run: "Run", seed: int | None) -> None:
        from rlx.app.graphs.operating import Operator

        if seed is not None:
            raise InputError(
                "A controller acts as its ONNX file does, with no noise. Leave out `stochastic`."
            )
        with policies.opened(open_to_play(str(run.path), [], None, run.trust), run.checkpoint) as loaded:
            self.operator = Operator(cast(Any, loaded.env).shipped(loaded.agent.policy)[0])
        self.reset = self.operator.reset

    def act(self, obs: Any, mask: Any) -> Any:
        if mask is not None:
            raise InputError("A controller takes no action mask.")
        return self.operator.act(obs)


class Run:
    """A run folder. Its methods use the checkpoint that was scored, unless `load` named another."""

    def __init__(self, folder: RunFolder, checkpoint: str | int | None = None, trust: bool = False) -> None:
        self.path = folder.path.absolute()
        self.checkpoint = None if checkpoint is None else str(checkpoint)
        self.trust = trust
        self._folder = RunFolder(self.path)
        self._actors: dict[bool, _Actor | _Controller] = {}

    def __repr__(self) -> str:
        return f"rlx.Run({str(self.path)!r})"

    @property
    def config(self) -> dict[str, Any]:
        return self._folder.config()

    @property
    def summary(self) -> dict[str, Any]:
        return self._folder.summary()

    @property
    def metrics(self) -> list[dict[str, float]]:
        return [row for row, _ in self._folder.read_metrics()]

    def act(self, obs: Any, action_mask: Any = None, *, stochastic: bool = False) -> Any:
        """The action for one observation, both in the form that the configured env uses.

        A controller from env=graph takes and gives values by node.
        """
        if stochastic not in self._actors:
            playing.need_policy(str(self.path))
            make = _Controller if self._folder.simulator.is_dir() else _Actor
            with _as_a_command():
                self._actors[stochastic] = make(self, self.config["eval"]["seed"] if stochastic else None)
        return self._actors[stochastic].act(obs, action_mask)

    def reset(self) -> None:
        """Start a new episode: a recurrent policy forgets the last one."""
        for actor in self._actors.values():
            actor.reset()

    def evaluate(
        self,
        *overrides: str,
        episodes: int | None = None,
        stochastic: bool = False,
        video: bool = False,
        data: PathLike | Sequence[PathLike] = (),
        output: PathLike | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """What `rlx eval --json` prints."""
        arguments = _arguments(overrides, settings)
        files = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
        with _as_a_command():
            return playing.evaluate(
                str(self.path),
                arguments,
                self.checkpoint,
                episodes,
                stochastic,
                video,
                self.trust,
                files,
                Path(output) if output else None,
            )

    def record(
        self,
        output: PathLike | None = None,
        *overrides: str,
        episodes: int = 100,
        stochastic: bool = False,
        min_return: float | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> Path:
        """Do as `rlx record` does, and give the dataset's folder."""
        given = _arguments(overrides, settings), Path(output) if output else None, episodes, self.checkpoint
        with _as_a_command():
            return playing.record(str(self.path), *given, stochastic, min_return, seed, self.trust)

    def export(self, output: PathLike | None = None, *, graph: bool = False, node: str | None = None) -> Path:
        """Do as `rlx export` does, and give the ONNX file."""
        with _as_a_command():
            return playing.export(
                str(self.path), Path(output) if output else None, self.checkpoint, self.trust, graph, node
            )

    def resume(self, *overrides: str, force: bool = False, **settings: Any) -> "Run":
        """Do as `rlx resume` does, and give this run."""
        self._actors.clear()
        with _as_a_command():
            launch.resume(str(self.path), _arguments(overrides, settings), force, self.trust)
        return self


def train(
    *overrides: str, config_dir: PathLike | None = None, config_name: str = "config", **settings: Any
) -> Run:
    """Do as `rlx train` does. A keyword is an override too: `agent="dqn"`, or `env={"id": "Acrobot-v1"}`."""
    arguments, folder = _arguments(overrides, settings), os.fspath(config_dir) if config_dir else None
    if any(each.lstrip("+").startswith(SWEEP_KEYS) for each in arguments):
        raise InputError("sweep_dir and search.* belong to a sweep: use `rlx sweep`.")
    with _as_a_command():
        return Run(launch.train(compose(arguments, folder, config_name)))


def load(run: PathLike, checkpoint: str | int | None = None, trust: bool = False) -> Run:
    """Open a run folder, an MLflow run id or `latest`. `checkpoint` is `best`, `last` or a step."""
    folder = RunFolder.find(os.fspath(run))
    folder.summary()
    return Run(folder, checkpoint, trust)
