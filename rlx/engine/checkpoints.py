"""Checkpoints on disk: safetensors and JSON, never pickle.

Each is a folder that appears whole or not at all. All hold the agent's weights; those kept for resuming
also hold the rest of the run's state.
"""

import contextlib
import hashlib
import itertools
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from rlx.core.errors import Damaged, InputError, writing
from rlx.core.formats import read_json
from rlx.core.spaces import Arrays
from rlx.core.state import capture

log = logging.getLogger(__name__)

FORMAT = 2
_MANIFEST, _WEIGHTS, _STATE, _ARRAYS = (
    "checkpoint.json",
    "weights.safetensors",
    "state.json",
    "state.safetensors",
)
_PARTIAL, _REMOVING = ".partial", ".removing"
_NAME = re.compile(r"step-(\d+)(?:\.(\d+))?")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    if path.is_file() or os.name == "posix":
        descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def _save_arrays(arrays: Arrays, path: Path) -> None:
    try:
        save_file({name: np.asarray(values, order="C") for name, values in arrays.items()}, path)
    except SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise


@dataclass(frozen=True, order=True)
class Checkpoint:
    step: int
    serial: int
    path: Path

    @property
    def resumable(self) -> bool:
        return (self.path / _STATE).exists()

    def manifest(self) -> dict[str, Any]:
        return read_json(self.path / _MANIFEST, FORMAT, "best", "sha256")

    def _verified(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or _sha256(path) != self.manifest()["sha256"].get(name):
            raise Damaged(path)
        return path

    def weights(self) -> Arrays:
        return load_file(self._verified(_WEIGHTS))

    def state(self) -> dict[str, Any]:
        arrays = load_file(self._verified(_ARRAYS))

        def with_arrays(node: dict[str, Any]) -> Any:
            return arrays[node["$array"]] if "$array" in node else node

        return json.loads(self._verified(_STATE).read_bytes(), object_hook=with_arrays)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        names = ((path, _NAME.fullmatch(path.name)) for path in self.folder.glob("step-*"))
        return sorted(Checkpoint(int(name[1]), int(name[2] or 0), path) for path, name in names if name)

    def find(self, which: str) -> Checkpoint:
        """The checkpoint called `best` or `last`, or that of a step. A damaged one of those two gives way."""
        newest = self.all()[::-1]
        if not newest:
            raise InputError(f"{self.folder.parent} has no checkpoint yet. Finish it with `rlx resume`.")
        if which not in ("best", "last"):
            by_step = {checkpoint.step: checkpoint for checkpoint in reversed(newest)}
            if not which.isdecimal() or int(which) not in by_step:
                steps = ", ".join(map(str, by_step))
                raise InputError(f"There is no checkpoint '{which}'. Choose from: best, last, {steps}.")
            return by_step[int(which)]
        damage: list[Damaged] = []
        for checkpoint in itertools.chain(self._best(newest, damage) if which == "best" else (), newest):
            try:
                checkpoint._verified(_WEIGHTS)
            except Damaged as error:
                damage.append(error)
                continue
            if damage:
                log.warning("%s is damaged, so step %d is used instead.", damage[0].args[0], checkpoint.step)
            return checkpoint
        raise self._none_intact()

    def _best(self, newest: list[Checkpoint], damage: list[Damaged]) -> Iterator[Checkpoint]:
        """Those that each checkpoint in turn holds to be the best."""
        for checkpoint in newest:
            try:
                step = checkpoint.manifest()["best"]
            except Damaged as error:
                damage.append(error)
                continue
            if not step:
                return
            yield from (each for each in newest if each.step == step)
            damage.append(Damaged(self.folder / f"step-{step}"))

    def _none_intact(self) -> InputError:
        return InputError(f"No checkpoint in {self.folder} is intact. Restore one from a copy of the run.")

    def save(self, step: int, weights: Any, state: Any, best: int | None) -> None:
        """Write a checkpoint, resumable if it has a `state`. `best` is the step of the best so far."""
        partial = self.folder / _PARTIAL
        shutil.rmtree(partial, ignore_errors=True)
        try:
            with writing(self.folder / f"step-{step}"):
                partial.mkdir(parents=True)
                self._write(partial, step, weights, state, best)
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            raise
        # A step saved twice gets a new name, so that there is never a moment with neither copy.
        earlier = [checkpoint for checkpoint in self.all() if checkpoint.step == step]
        partial.rename(self.folder / (f"step-{step}" + (f".{earlier[-1].serial + 1}" if earlier else "")))
        _flush(self.folder)
        for checkpoint in earlier:
            if state is not None or not checkpoint.resumable:
                self._remove(checkpoint)

    def _write(self, folder: Path, step: int, weights: Any, state: Any, best: int | None) -> None:
        _save_arrays(capture(weights), folder / _WEIGHTS)
        if state is not None:
            arrays: Arrays = {}

            def set_aside(values: np.ndarray) -> dict[str, str]:
                arrays[name := str(len(arrays))] = values
                return {"$array": name}

            (folder / _STATE).write_text(json.dumps(capture(state), default=set_aside))
            _save_arrays(arrays, folder / _ARRAYS)
        sums = {path.name: _sha256(path) for path in sorted(folder.iterdir())}
        manifest = {"format": FORMAT, "step": step, "best": best, "sha256": sums}
        (folder / _MANIFEST).write_text(json.dumps(manifest, indent=2))
        for path in folder.iterdir():
            # safetensors lets only their owner read its files. Some mounted stores have no modes.
            with contextlib.suppress(OSError):
                shutil.copymode(folder / _MANIFEST, path)
            _flush(path)
        _flush(folder)

    def _remove(self, checkpoint: Checkpoint) -> None:
        # Renamed first, so that a half-deleted folder is never taken for a checkpoint.
        doomed = self.folder / _REMOVING
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(checkpoint.path.rename(doomed))

    def prune(self, keep: int) -> None:
        """Keep the newest `keep` resumable checkpoints, and the weights that any of them holds to be best."""
        checkpoints = self.all()
        kept = [checkpoint for checkpoint in checkpoints if checkpoint.resumable][-keep:]
        best = set()
        for checkpoint in (*kept, checkpoints[-1]):
            try:
                best.add(checkpoint.manifest()["best"])
            except Damaged:
                continue
        for checkpoint in checkpoints:
            if checkpoint in kept:
                continue
            if checkpoint.step in best:
                for name in (_STATE, _ARRAYS):
                    (checkpoint.path / name).unlink(missing_ok=True)
            else:
                self._remove(checkpoint)

    def latest_state(self) -> tuple[Arrays, dict[str, Any]] | None:
        """The weights and state of the newest intact checkpoint that can be resumed, if there is one."""
        damage = None
        for checkpoint in reversed(self.all()):
            try:
                if checkpoint.resumable:
                    return checkpoint.weights(), checkpoint.state()
            except Damaged as error:
                damage = error
                log.warning("%s is damaged. Trying the checkpoint before it.", error.args[0])
        if damage:
            raise self._none_intact()
        if any(_STATE in checkpoint.manifest()["sha256"] for checkpoint in self.all()):
            raise InputError(
                f"The checkpoints in {self.folder} have lost their state files, so the run cannot resume. "
                "To train on from its weights, use `rlx train init_from=RUN`."
            )
        return None

    def drop_after(self, step: int) -> None:
        """Forget what a killed run did after the point from which it resumes."""
        for leftover in (_PARTIAL, _REMOVING):
            shutil.rmtree(self.folder / leftover, ignore_errors=True)
        for checkpoint in self.all():
            if checkpoint.step > step:
                self._remove(checkpoint)
