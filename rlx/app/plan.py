"""From composed config to checked dataclasses. No `DictConfig` goes past here."""

import contextlib
import dataclasses
import functools
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from rlx.app import peek
from rlx.core import registry
from rlx.core.errors import InputError, suggest
from rlx.core.registry import EVERY_KIND, KINDS, Choice
from rlx.core.schedules import Scheduled
from rlx.core.settings import Settings, settings
from rlx.core.source import ActorsConfig
from rlx.core.spaces import MASK
from rlx.engine.config import LoopConfig
from rlx.io import own_code
from rlx.io.redaction import redact

T = TypeVar("T")


@settings
class TrackingConfig(Settings):
    enabled: bool
    uri: str | None
    experiment: str
    tags: dict[str, str | bool]
    tensorboard: bool = False
    metrics: str | tuple[str, ...] = ("*",)


@settings
class RunConfig(LoopConfig):
    name: str | None
    run_dir: str | None
    init_from: str | None
    log_level: Literal["debug", "info", "warning", "error"]
    tracking: TrackingConfig
    profile: bool = False


@dataclass(frozen=True)
class Plan:
    """Everything that a run is built from."""

    run: RunConfig
    env: Choice
    agent: Choice
    network: Choice
    memory: Choice
    source: Choice
    callbacks: dict[str, Choice] = dataclasses.field(default_factory=dict)

    @property
    def actors(self) -> int:
        """How many collect, which is 0 where the learner does."""
        return self.source.config.actors if isinstance(self.source.config, ActorsConfig) else 0

    @property
    def mask_key(self) -> str:
        """The key under which the env gives its action mask, if it has one."""
        key = getattr(self.env.config, "action_mask", None)
        return MASK if key in ("auto", None) else key

    def as_dict(self) -> dict[str, Any]:
        """The config as plain data, with every default filled in."""
        plugins = {kind: _dump_choice(getattr(self, kind)) for kind in KINDS}
        callbacks = {name: _dump_choice(choice) for name, choice in self.callbacks.items()}
        return _dump(self.run) | plugins | {"callback": callbacks}


_adapter: Callable[[type], TypeAdapter] = functools.cache(TypeAdapter)


def _dump(config: Any) -> dict[str, Any]:
    return _adapter(type(config)).dump_python(config, mode="json", by_alias=True)


def _dump_choice(choice: Choice) -> dict[str, Any]:
    return {"_target_": choice.target} | _dump(choice.config)


def _keys(annotation: Any, path: list[Any]) -> list[str]:
    """The keys that the dataclass at `path` within `annotation` has."""
    if dataclasses.is_dataclass(annotation):
        fields = {field.name.removesuffix("_"): field.type for field in dataclasses.fields(annotation)}
        return _keys(fields.get(path[0]), path[1:]) if path else list(fields)
    inner = path[1:] if typing.get_origin(annotation) in (dict, list, tuple) else path
    return [key for argument in typing.get_args(annotation) for key in _keys(argument, inner)]


def _explain(error: ValidationError, cls: type, values: Any, prefix: list[str]) -> list[str]:
    wanted: dict[str, list[str]] = {}
    lines = []
    for problem in error.errors():
        # A location also names the branches of unions; the key is the part that exists in the config.
        path, node = [], values
        part: Any
        for part in problem["loc"]:
            if (isinstance(node, dict) and part in node) or (
                isinstance(node, list) and isinstance(part, int)
            ):
                path.append(part)
                node = node[part] if isinstance(node, dict) or part < len(node) else None
        key = ".".join(map(str, [*prefix, *path]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "unexpected_keyword_argument":
            others = [
                *_keys(cls, path[:-1]),
                *(() if prefix or path[:-1] else (*EVERY_KIND, "experiment", "search", "sweep_dir")),
            ]
            parent = key.removesuffix(str(path[-1]))
            hint = (
                suggest(str(path[-1]), others).replace("mean '", f"mean '{parent}")
                if others
                else "Add source=ray, or remove it."
                if prefix == ["source"]
                else "Remove it."
            )
            lines.append(f"There is no setting '{key}'. {hint}")
        elif problem["type"] == "missing":
            lines.append(f"'{key}{'.' * bool(key)}{problem['loc'][-1]}' is missing. Give it a value.")
        elif problem["type"] == "value_error" and isinstance(node, dict):
            lines.append(f"{key}: {message}" if key else message[0].upper() + message[1:])
        else:
            message = "a mapping" if problem["type"] == "dataclass_type" else message
            wanted.setdefault(f"{key}={redact(node)!r:.60}", []).append(
                message.removeprefix("Input should be ")
            )
    return lines + [
        f"{given} should be {' or '.join(dict.fromkeys(kinds))}." for given, kinds in wanted.items()
    ]


def _validate(cls: type, values: Any, prefix: list[str], problems: list[str]) -> Any:
    try:
        return _adapter(cls).validate_python(values)
    except ValidationError as error:
        problems += _explain(error, cls, values, prefix)
        return None


def checked(cls: type[T], values: Any, name: str) -> T:
    """The part of a config that is called `name`, as an instance of `cls`."""
    problems: list[str] = []
    config = _validate(cls, values, [name], problems)
    if problems:
        raise InputError("\n".join(problems))
    return config


def _schedule_problems(choice: Choice) -> Iterator[str]:
    """A schedule must stay within the range of the setting that it changes."""
    config = choice.config
    for name, schedule in config.schedules.items() if isinstance(config, Scheduled) else ():
        for _, value in schedule.knots(getattr(config, name)) if schedule else ():
            problems: list[str] = []
            changed = _dump(config) | {name: value, "schedules": {}}
            _validate(type(config), changed, [choice.kind, "schedules"], problems)
            key = ".points=" if schedule and schedule.points else ".to="
            yield from (problem.replace("=", key, 1) for problem in problems)


def _without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _choose(kind: str, path: list[str], values: Any, quick: bool, problems: list[str]) -> Choice:
    if not isinstance(values, dict) or not isinstance(target := values.get("_target_"), str):
        raise InputError(
            f"'{'.'.join(path)}' needs a _target_ that names a plugin. See `rlx list` for the choices."
        )
    peeking = quick and kind != "env" and "torch" not in sys.modules
    cls = (peek.config_class(target) if peeking else None) or registry.lookup(kind, target).Config
    return Choice(kind, target, _validate(cls, _without(values, "_target_"), path, problems))


def callbacks_in(config: dict[str, Any]) -> dict[str, Any]:
    """Each callback's settings by its name. One that is set to null is left out."""
    given = config.get("callback") or {}
    if not isinstance(given, dict) or "_target_" in given:
        raise InputError("Each callback's settings go under a name of its own, as in callback.NAME._target_.")
    return {str(name): values for name, values in given.items() if values is not None}


def _with_source(config: dict[str, Any]) -> dict[str, Any]:
    """A config that names no source, as a stored one may not, has the local one."""
    source = config.get("source") or {}
    return config | {"source": {"_target_": "local"} | source} if isinstance(source, dict) else config


def check(config: dict[str, Any], quick: bool = False) -> Plan:
    """Check every value. A `quick` plan avoids importing torch, and only its `run` and `env` may be built."""
    problems: list[str] = []
    config = _with_source(config)
    run = _validate(RunConfig, _without(config, *EVERY_KIND), [], problems)
    choices = {kind: _choose(kind, [kind], config.get(kind), quick, problems) for kind in KINDS}
    callbacks = {
        name: _choose("callback", ["callback", name], values, quick, problems)
        for name, values in callbacks_in(config).items()
    }
    if not problems:
        problems = [problem for choice in choices.values() for problem in _schedule_problems(choice)]
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return Plan(run, callbacks=callbacks, **choices)


class Defaults:
    """Fills in the settings that a stored config is too old to have. No stranger's code is run for it."""

    def __init__(self) -> None:
        self._class_of = functools.cache(self._find_class)

    @staticmethod
    def _find_class(target: str) -> type | None:
        local = (
            each for each in registry.mentioning(target) if each.module.startswith(registry.LOCAL_PACKAGE)
        )
        return (
            peek.config_class(target) if all(own_code.trusted(f.path.read_bytes()) for f in local) else None
        )

    @staticmethod
    def _fill(cls: type | None, values: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(ValidationError, InputError):
            return _dump(_adapter(cls).validate_python(values)) if cls else values
        return values

    def _plugin(self, values: Any) -> Any:
        if not isinstance(values, dict) or "_target_" not in values:
            return values
        return values | self._fill(self._class_of(str(values["_target_"])), _without(values, "_target_"))

    def added_to(self, config: dict[str, Any]) -> dict[str, Any]:
        config = _with_source(config)
        plugins = {kind: self._plugin(config.get(kind)) for kind in KINDS}
        callbacks = {name: self._plugin(values) for name, values in callbacks_in(config).items()}
        return self._fill(RunConfig, _without(config, *EVERY_KIND)) | plugins | {"callback": callbacks}
