"""Checkpoints on disk: safetensors and JSON, never pickle.

Each is a folder that appears whole or not at all. All hold the agent's weights; those kept for resuming
also hold the rest of the run's state.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from rlx.core.errors import InputError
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
_NAME = re.compile(r"step-(\d+)(?:\.(\d+))?")


class Damaged(InputError):
    pass


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    if path.is_file() or os.name == "posix":
        descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def _save_arrays(arrays: Arrays, path: Path) -> None:
    save_file({name: np.asarray(values, order="C") for name, values in arrays.items()}, path)


@dataclass(frozen=True, order=True)
class Checkpoint:
    step: int
    serial: int
    path: Path

    @property
    def resumable(self) -> bool:
        return (self.path / _STATE).exists()

    def manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            newer = manifest["format"] > FORMAT
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{self.path / _MANIFEST} is damaged.") from error
        if newer:
            raise InputError(f"{self.path} was written by a newer rlx. Upgrade rlx to open it.")
        return manifest

    def _verified(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or _sha256(path) != self.manifest().get("sha256", {}).get(name):
            raise Damaged(f"{path} is damaged: it does not match its checksum.")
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
        """The checkpoint called `best` or `last`, or that of a step."""
        by_step = {checkpoint.step: checkpoint for checkpoint in self.all()}
        if not by_step:
            raise InputError(f"{self.folder.parent} has no checkpoint yet. Finish it with `rlx resume`.")
        last = by_step[max(by_step)]
        if which == "best":
            which = str(last.manifest()["best"] or "last")
        if which == "last":
            return last
        if not which.isdecimal() or int(which) not in by_step:
            steps = ", ".join(map(str, by_step))
            raise InputError(f"There is no checkpoint '{which}'. Choose from: best, last, {steps}.")
        return by_step[int(which)]

    def save(self, step: int, weights: Any, state: Any, best: int | None) -> None:
        """Write a checkpoint, resumable if it has a `state`. `best` is the step of the best so far."""
        partial = self.folder / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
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
        for path in (*folder.iterdir(), folder):
            _flush(path)

    def _remove(self, checkpoint: Checkpoint) -> None:
        # Renamed first, so that a half-deleted folder is never taken for a checkpoint.
        doomed = self.folder / ".removing"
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
                log.warning("%s Trying the checkpoint before it.", error)
        if damage:
            raise InputError(f"No checkpoint in {self.folder} is intact. Restore one from a copy of the run.")
        if any(_STATE in checkpoint.manifest()["sha256"] for checkpoint in self.all()):
            raise InputError(
                f"The checkpoints in {self.folder} have lost their state files, so the run cannot resume. "
                "To train on from its weights, use `rlx train init_from=RUN`."
            )
        return None

    def drop_after(self, step: int) -> None:
        """Forget what a killed run did after the point from which it resumes."""
        for checkpoint in self.all():
            if checkpoint.step > step:
                self._remove(checkpoint)
