"""A run's folder, which is its complete record, and finding one by name."""

import contextlib
import functools
import json
import math
import os
import pickle
import re
import secrets
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from rlx.core.errors import Damaged, InputError, writing
from rlx.core.formats import read_json

FORMAT = 1
OUTPUTS = Path("outputs")
# Runs with a run_dir of their own are listed here, so that `latest` and MLflow ids find them.
_ELSEWHERE = OUTPUTS / "runs-elsewhere.jsonl"
_PARTIAL = ".*.partial"
# What a run writes before its summary.
_FIRST_ENTRIES = ("config.yaml", ".hydra", "code", "simulator", "checkpoints")


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path), partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def output_path(given: Path | None, default: Path) -> Path:
    """So that a forgotten file name cannot overwrite whatever argument comes next."""
    path = default if given is None else given / default.name if given.is_dir() else given
    if path.suffix.lower() != default.suffix:
        raise InputError(f"{path} must end in {default.suffix}, or be a folder that exists.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path.parent}: {error.strerror}.") from error
    return path


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip(".")[:80] or "_"


def new_id() -> str:
    return secrets.token_hex(16)


def default_path(env: str, agent: str, run_id: str) -> Path:
    return OUTPUTS / _folder_name(env) / _folder_name(agent) / f"{datetime.now():%Y%m%d-%H%M%S}-{run_id[:6]}"


def is_unused(path: Path, *apart_from: str) -> bool:
    ignored = ".locks", _PARTIAL, *apart_from
    return not path.exists() or (path.is_dir() and all(any(map(e.match, ignored)) for e in path.iterdir()))


def check_unused(path: Path) -> None:
    """A folder is free again if its run was killed, or found the disk full, before it had a summary."""
    if not is_unused(path, *_FIRST_ENTRIES * RunFolder(path).unborn.exists()):
        mend = "Continue it with `rlx resume`, or choose" if (path / "summary.json").exists() else "Choose"
        raise InputError(f"{path} already exists and is not an empty folder. {mend} another run_dir.")


@functools.lru_cache(8)
def _parsed(config: bytes) -> bytes:
    """Opening a run reads its config several times. Unpickling gives each reader a copy, and is quick."""
    return pickle.dumps(yaml.load(config, yaml.CSafeLoader))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.yaml"
        self.summary_file = path / "summary.json"
        self.metrics_file = path / "metrics.jsonl"
        self.policy_file = path / "policy.onnx"
        self.log_file = path / "train.log"
        self.checkpoints = path / "checkpoints"
        self.code = path / "code"
        self.simulator = path / "simulator"
        self.report_file = path / "report.html"
        self.videos = path / "videos"
        self.events = path / "tensorboard"
        self.profile = path / "profile"
        self._prune_request = path / ".locks" / "prune"
        self.unborn = path / ".locks" / "unborn"

    @classmethod
    def find(cls, name: str) -> Self:
        """The run that a folder, an MLflow run id or `latest` names."""
        path = Path(name).expanduser()
        if (path / "summary.json").is_file():
            return cls(path)
        if name == "latest" or re.fullmatch("[0-9a-f]{32}", name):
            started = {}
            for run in map(cls, known_runs()):
                with contextlib.suppress(InputError, PermissionError):
                    summary = run.summary()
                    if name in ("latest", *summary.get("mlflow_run_ids", ())):
                        started[run] = datetime.fromisoformat(summary["started"])
            if not started:
                which = "run" if name == "latest" else f"run with the MLflow id {name}"
                raise InputError(f"There is no {which} under {OUTPUTS.absolute()}. Give the run's folder.")
            return max(started, key=started.__getitem__)
        problem = "has no summary.json" if path.is_dir() else "is not a folder"
        raise InputError(f"'{name}' {problem}. Give a run's folder, its MLflow run id, or `latest`.")

    def lock(self, name: str) -> FileLock:
        (self.path / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".locks" / name)

    @contextlib.contextmanager
    def owned(self) -> Iterator[None]:
        """Be the only process that trains in this folder."""
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"Cannot write to {self.path}: it is read-only. Use a copy, or another folder.")
        try:
            lock = self.lock("training").acquire(timeout=0.5)  # `in_use` holds it for a moment.
        except Timeout:
            raise InputError(f"Another process is training in {self.path}. Stop it first.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Use another folder.") from error
        with lock:
            yield

    @contextlib.contextmanager
    def being_made(self) -> Iterator[None]:
        """Around the writing of a new run's first files, of which the summary is the last."""
        check_unused(self.path)
        self.unborn.touch()
        for name in _FIRST_ENTRIES:
            shutil.rmtree(self.path / name, ignore_errors=True)
        self._drop_partial_files()
        with writing(self.path):
            yield
        self.unborn.unlink()

    def drop_after(self, step: int) -> None:
        """Forget the metrics after `step`, and whatever else a killed run left half done."""
        end = max((offset for row, offset in self.read_metrics() if row["step"] <= step), default=0)
        with self.metrics_file.open("a") as file:
            file.truncate(end)
        self.unborn.unlink(missing_ok=True)
        self._drop_partial_files()

    def _drop_partial_files(self) -> None:
        with self.lock("summary"):
            for path in (*self.path.glob(_PARTIAL), *self.simulator.glob(_PARTIAL)):
                path.unlink(missing_ok=True)

    def in_use(self) -> bool:
        try:
            with self.lock("training").acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # Nothing can train in a read-only folder.
            return False

    def ask_to_prune(self) -> None:
        self._prune_request.parent.mkdir(parents=True, exist_ok=True)
        self._prune_request.touch()

    def take_prune_request(self) -> bool:
        try:
            self._prune_request.unlink()
        except FileNotFoundError:
            return False
        return True

    def list_as_elsewhere(self) -> None:
        if OUTPUTS.resolve() not in self.path.resolve().parents:
            with contextlib.suppress(OSError):  # The working directory may be read-only.
                OUTPUTS.mkdir(exist_ok=True)
                with _ELSEWHERE.open("a") as file:
                    file.write("\n" + json.dumps(str(self.path)))  # The line before may be torn.

    def _read(self, path: Path, parse: Any) -> dict[str, Any]:
        try:
            content = parse(path.read_bytes())
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"{path} cannot be read: {error}") from error
        if not isinstance(content, dict):
            raise Damaged(path)
        return content

    def config(self) -> dict[str, Any]:
        """The stored config as plain data: nothing in it is interpolated or run."""
        return self._read(self.config_file, lambda content: pickle.loads(_parsed(content)))

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(
            self.config_file,
            yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True).encode(),
        )

    def summary(self) -> dict[str, Any]:
        return read_json(self.summary_file, FORMAT, "started")

    def update_summary(self, **fields: Any) -> None:
        # The MLflow mirror adds its run id from another process.
        with self.lock("summary"):
            summary = self.summary() if self.summary_file.exists() else {"format": FORMAT}
            write_atomically(self.summary_file, json.dumps(summary | fields, indent=2).encode())

    def append_metrics(self, row: dict[str, float]) -> None:
        with writing(self.metrics_file), self.metrics_file.open("a") as file:
            file.write(json.dumps({key: value for key, value in row.items() if math.isfinite(value)}) + "\n")

    def flush_metrics(self) -> None:
        with self.metrics_file.open("a") as file:
            os.fsync(file.fileno())

    def read_metrics(self, offset: int = 0) -> Iterator[tuple[dict[str, float], int]]:
        """Each whole row from the byte `offset` on, with the offset after it."""
        if not self.metrics_file.exists():
            return
        with self.metrics_file.open("rb") as file:
            file.seek(offset)
            for line in file:
                offset += len(line)
                with contextlib.suppress(ValueError):  # A kill or a power cut can tear a row.
                    if line.endswith(b"\n"):
                        yield json.loads(line), offset


def runs_under(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        if "summary.json" in files:
            yield Path(folder)
        subfolders[:] = [] if "summary.json" in files else sorted(set(subfolders) - {"mlartifacts"})


def known_runs() -> list[Path]:
    """The runs that were started from the working directory."""
    listed = []
    for line in dict.fromkeys(_ELSEWHERE.read_text().splitlines() if _ELSEWHERE.exists() else []):
        with contextlib.suppress(ValueError):
            listed.append(Path(json.loads(line)))
    elsewhere = (run for path in listed for run in runs_under(path))
    return list(dict.fromkeys([*runs_under(OUTPUTS), *elsewhere]))
