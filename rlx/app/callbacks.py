"""Calling a run's callback plugins, and keeping their state in its checkpoints."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlx.app.plan import Plan
from rlx.core.callback import Callback, RunView
from rlx.core.errors import InputError, RunError, describe
from rlx.core.state import capture
from rlx.engine.checkpoints import Checkpoints
from rlx.engine.loop import Trainer
from rlx.io.redaction import REFERENCE, conceal


@contextlib.contextmanager
def _blamed(name: str, when: str, kind: type[Exception] = RunError) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise kind(f"The callback '{name}' failed {when}: {describe(error)}") from error


def _with_secrets(saved: Any, fresh: Any) -> Any:
    """A saved state, with the secrets that a newly built callback holds in the same places."""
    if isinstance(saved, dict) and isinstance(fresh, dict):
        return {key: _with_secrets(item, fresh.get(key)) for key, item in saved.items()}
    if isinstance(saved, list) and isinstance(fresh, list):
        return [*map(_with_secrets, saved, fresh), *saved[len(fresh) :]]
    return fresh if isinstance(saved, str) and isinstance(fresh, str) and REFERENCE.search(saved) else saved


class Callbacks:
    def __init__(self, plan: Plan, trainer: Trainer) -> None:
        self.trainer = trainer
        self.config = plan.as_dict()
        self.plugins: dict[str, Callback] = {}
        self.stopped: str | None = None
        """Which callback has ended the run, and why."""
        for name, choice in plan.callbacks.items():
            with _blamed(name, "to be built", InputError):
                self.plugins[name] = choice.build()
                capture(self.plugins[name])

    def _stop(self, name: str, reason: str) -> None:
        self.stopped = self.stopped or f"{name}: {reason}"

    def call(self, folder: Path, hook: str, *given: dict[str, Any]) -> dict[str, float]:
        """Call each callback's `hook`, and give the metrics that they add."""
        at, added = self.trainer.at, {}
        facts = folder, self.config, self.trainer.agent, at.step, at.episodes, self.trainer.progress
        for name, plugin in self.plugins.items():
            view = RunView(*facts, at.seconds, functools.partial(self._stop, name))
            with _blamed(name, f"in {hook} at step {at.step:,}"):
                for key, value in (getattr(plugin, hook)(view, *map(dict, given)) or {}).items():
                    added[str(key)] = float(value)
        return added

    def state_dict(self) -> dict[str, Any]:
        states = {}
        for name, plugin in self.plugins.items():
            with _blamed(name, "to be saved"):
                states[name] = capture(plugin)
        return conceal({"stopped": self.stopped, "states": states})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stopped = state["stopped"]
        for name in state["states"].keys() & self.plugins.keys():
            with _blamed(name, "to be restored"):
                plugin = self.plugins[name]
                plugin.load_state_dict(_with_secrets(state["states"][name], capture(plugin)))


class CheckpointsWithCallbacks(Checkpoints):
    def __init__(self, folder: Path, callbacks: Callbacks) -> None:
        super().__init__(folder)
        self.callbacks = callbacks

    def save(self, step: int, weights: Any, state: Any, best: int | None) -> None:
        if state is not None and self.callbacks.plugins:
            state = state.state_dict() | {"callbacks": self.callbacks}
        super().save(step, weights, state, best)
