"""A sweep's jobs: composing each one's config, knowing it again, and following its progress."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from rlx.app import config_files
from rlx.app.compose import SWEEP_KEYS, Composed, plain
from rlx.app.plan import check
from rlx.core.errors import InputError
from rlx.io import datasets, own_code
from rlx.io.flat import flatten
from rlx.io.redaction import redact
from rlx.io.run_folder import RunFolder
from rlx.io.sweep_folder import SweepFolder

MAX_JOBS = 10_000
# These change how a run is recorded, and not what it learns.
_NOT_IDENTITY = ("name", "run_dir", "tracking", "log_level", "log_every", "checkpoint", "profile")
# A requeued Slurm job has another head.
_PLACES = ("address", "colocate", "wait")


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def identity(config: dict[str, Any]) -> str:
    kept = {key: value for key, value in config.items() if key not in _NOT_IDENTITY}
    if "source" in kept:
        kept["source"] = {key: value for key, value in kept["source"].items() if key not in _PLACES}
    return short_hash(kept)


def _cut_to(value: Any, example: Any) -> Any:
    """`value` without the keys that `example` lacks."""
    if isinstance(value, dict) and isinstance(example, dict):
        return {key: _cut_to(item, example[key]) for key, item in value.items() if key in example}
    if isinstance(value, list) and isinstance(example, list) and len(value) == len(example):
        return list(map(_cut_to, value, example))
    return value


@dataclass(eq=False)
class Job:
    key: str
    folder: RunFolder
    config: dict[str, Any]
    """Checked and resolved, with `run_dir` set."""
    overrides: list[str]
    swept: dict[str, str]
    status: str = "queued"
    error: str | None = None
    slot: str = ""
    step: int = 0
    train_return: float | None = None
    evaluations: dict[int, float] = field(default_factory=dict)
    score: float | None = None
    _offset: int = 0

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items()) or self.key

    @property
    def metric(self) -> str:
        return str(self.config["eval"]["metric"]).removeprefix("eval/")

    def summary(self) -> dict[str, Any]:
        return self.folder.summary() if self.folder.summary_file.exists() else {"status": None}

    def read_progress(self) -> None:
        file = self.folder.metrics_file
        if file.exists() and file.stat().st_size < self._offset:  # A resume has cut it back.
            self._offset = 0
        for row, self._offset in self.folder.read_metrics(self._offset):  # noqa: B020
            self.step, self.train_return = int(row["step"]), row.get("train/return", self.train_return)
            if f"eval/{self.metric}" in row:
                self.evaluations[self.step] = row[f"eval/{self.metric}"]

    def forget_progress(self) -> None:
        """A resume cuts the metrics back, and they may outgrow what was read before they are read again."""
        self._offset = 0

    def read_result(self) -> bool:
        """Take the result from the run folder. Gives whether it has one."""
        summary = self.summary()
        if summary["status"] in ("finished", "pruned"):
            self.status, self.step = summary["status"], summary["steps"]
            self.score = summary["eval_means"].get(self.metric) if self.status == "finished" else None
        return summary["status"] in ("finished", "pruned")


def values_of(override: Override) -> list[str]:
    """A discrete sweep's values, as they are written in an override."""
    sweep = override.value()
    # Counted apart, since shuffling a range would first make a list of it.
    unshuffled = sweep.range() if isinstance(sweep, RangeSweep) else override.sweep_string_iterator()
    if not 1 <= sum(1 for _ in itertools.islice(unshuffled, MAX_JOBS + 1)) <= MAX_JOBS:
        raise InputError(f"'{override.input_line}' must have from 1 to {MAX_JOBS:,} values.")
    return list(override.sweep_string_iterator())


class Composer:
    """Turns a choice of swept values into a job."""

    def __init__(
        self, context: HydraContext, master: DictConfig, lines: Sequence[str], sweep: SweepFolder
    ) -> None:
        self.loader, self.master, self.sweep = context.config_loader, master, sweep
        self.parser = OverridesParser.create(self.loader)
        # The command line comes after a file's `params`, and replaces them.
        latest = {
            (each.key_or_group, each.package): each for each in self.parser.parse_overrides(list(lines))
        }
        self.fixed = [each.input_line or "" for each in latest.values() if not each.is_sweep_override()]
        self.swept = {each.key_or_group: each for each in latest.values() if each.is_sweep_override()}
        self._hydra = {"hydra": plain(master.hydra, resolve=False)}
        self._latest: tuple[list[str], DictConfig] | None = None
        self._fingerprint = functools.cache(datasets.fingerprint)
        self._file_hash = functools.cache(own_code.file_hash)
        HydraConfig.instance().set_config(master)

    @functools.cached_property
    def _stored_forms(self) -> list[dict[str, Any]]:
        """A config for each set of keys that the jobs in the folder have."""
        configs = (self.sweep.job(key)["config"] for key in self.sweep.job_keys())
        return list({frozenset(flatten(config)): config for config in configs}.values())

    def identities(self, config: dict[str, Any]) -> Iterator[str]:
        """The config's identity, then those that it had in the releases that made the folder's jobs.

        Those lacked some settings, so it had one only if it leaves all of these at their defaults.
        """
        yield (own := identity(config))
        for stored in self._stored_forms:
            earlier = _cut_to(config, stored)
            if identity(earlier) != own:
                with contextlib.suppress(InputError):
                    if identity(check(earlier, quick=True).as_dict()) == own:
                        yield identity(earlier)

    def _same_sources(self, config: dict[str, Any], recorded: dict[str, Any]) -> bool:
        """Whether the user's code, the env's files and the dataset are as a summary has `recorded`."""
        dataset = config["dataset"] and self._fingerprint(config["dataset"])
        return (
            own_code.unchanged(recorded["code"])
            and (dataset or None) == recorded.get("dataset")
            and all(self._file_hash(file) == digest for file, digest in recorded.get("files", {}).items())
        )

    def grid(self) -> Iterator[dict[str, str]]:
        for override in self.swept.values():
            if not override.is_discrete_sweep():
                raise InputError(
                    f"'{override.input_line}' has no end of values. List some, or add search=tpe."
                )
        axes = {key: values_of(override) for key, override in self.swept.items()}
        if (count := math.prod(map(len, axes.values()))) > MAX_JOBS:
            raise InputError(f"The grid has {count:,} jobs, and the limit is {MAX_JOBS:,}. Try search=tpe.")
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))

    def _lines(self, values: dict[str, str]) -> list[str]:
        keys = {key: self.swept[key].get_key_element() if key in self.swept else f"++{key}" for key in values}
        return [f"{keys[key]}={value}" for key, value in values.items()]

    def _compose(self, values: dict[str, str]) -> DictConfig:
        """Composing takes longer than a small job, so plain values are set in the last composed config."""
        parsed = self.parser.parse_overrides(self._lines(values))
        plain_values = {
            each.key_or_group: each.value()
            for each in parsed
            if not config_files.is_group(each.key_or_group) and not isinstance(each.value(), dict)
        }
        shape = [
            each.key_or_group if each.key_or_group in plain_values else each.input_line or ""
            for each in parsed
        ]
        if self._latest is None or self._latest[0] != shape:
            config = self.loader.load_sweep_config(self.master, self.fixed + self._lines(values))
            OmegaConf.set_struct(config, False)
            for key in ("hydra", *SWEEP_KEYS):
                config.pop(key, None)
            self._latest = shape, config
        for key, value in plain_values.items():
            OmegaConf.update(self._latest[1], key, value, merge=False)
        return self._latest[1]

    def job(self, values: dict[str, str], hidden: Sequence[str] = ()) -> Job:
        """The job with these swept values, of which the `hidden` are left out of its name."""
        try:
            config = check(plain(self._compose(values), resolve=True), quick=True).as_dict()
        except InputError as error:
            raise InputError(
                f"{error}\nThat is in the job {' '.join(self._lines(values))}".replace("++", "")
            ) from None
        if config["run_dir"]:
            raise InputError("A sweep's runs lie in its own folder. Set sweep_dir, not run_dir.")
        if config["init_from"]:
            source = RunFolder.find(config["init_from"]).path
            if config["init_from"] == "latest":
                raise InputError(f"`latest` changes as a sweep runs. Name the run, as in init_from={source}")
        if config["env"]["_target_"] == "graph" and config["env"]["model"] == "latest":
            source = RunFolder.find("latest").path
            raise InputError(f"`latest` changes as a sweep runs. Name the fit, as in env.model={source}")
        if config["dataset"]:
            datasets.find(config["dataset"])
        stored = (name for name in self.identities(config) if self.sweep.job_file(name).exists())
        name = next(stored, identity(config))
        # A job is its config, the user's files and its dataset: a run of others stays, beside this one.
        for key in (name + (f"-{n}" if n > 1 else "") for n in itertools.count(1)):
            folder = RunFolder(self.sweep.runs / key)
            if not folder.summary_file.exists() or self._same_sources(config, folder.summary()):
                break
        swept = redact({key: value for key, value in values.items() if key not in hidden})
        job = Job(
            key, folder, config | {"run_dir": str(folder.path)}, self.fixed + self._lines(values), swept
        )
        job.config["name"] = config["name"] or job.label[:200]
        return job

    def composed(self, job: Job) -> Composed:
        own = [
            line.removeprefix("++") for line in job.overrides if not line.lstrip("+").startswith(SWEEP_KEYS)
        ]
        return Composed(job.config, {"config": job.config, "hydra": self._hydra, "overrides": own})
