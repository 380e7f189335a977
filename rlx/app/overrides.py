"""The command line's `key=value` arguments, made ready for Hydra or applied to a stored config."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from rlx.app import config_files
from rlx.core.errors import InputError, suggest
from rlx.io.redaction import redact

DEFAULT_PRESET = "ppo_cartpole"
# These take any text, which Hydra's grammar would want in quotes.
_TEXT_KEYS = ("name", "run_dir", "init_from", "tracking.uri", "tracking.experiment", "hydra.run.dir")
_TASK_KEYS = {"env", "env.id", "agent", "experiment"}


def _quote_text(argument: str) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    text = name in _TEXT_KEYS or name.startswith("tracking.tags.")
    if not text or value in ("", "null") or value[0] in "'\"":
        return argument
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


def parse(arguments: Sequence[str]) -> list[Override]:
    parser, parsed = OverridesParser.create(), []
    for argument in arguments:
        if "=" not in argument and not argument.startswith("~"):
            raise InputError(
                f"'{argument}' is not an option or an override. Overrides are written key=value."
            )
        try:
            parsed += parser.parse_overrides([_quote_text(argument)])
        except HydraException as error:
            key = argument.partition("=")[0]
            raise InputError(
                f"'{redact(argument)}' cannot be read: {redact(str(error).splitlines()[0])}. "
                f"Text with special characters needs quotes inside the argument: \"{key}='...'\"."
            ) from error
    return parsed


def _own_config_sets_task(folders: list[Path]) -> bool:
    if not (file := config_files.options(folders[:-1], "").get("config")):
        return False
    _, content = config_files.read(file)
    chosen = [
        str(key) for entry in content.get("defaults", []) if not isinstance(entry, str) for key in entry
    ]
    groups = {key.rpartition(" ")[2].lstrip("/") for key in chosen}
    return bool(groups & _TASK_KEYS) or "id" in (content.get("env") or {})


def for_hydra(overrides: Sequence[Override], folders: list[Path], primary: str) -> list[str]:
    """The overrides, with what they imply."""
    keys = {override.key_or_group for override in overrides}
    lines = []
    if primary == "config" and not keys & _TASK_KEYS and not _own_config_sets_task(folders):
        lines.append(f"experiment@_global_={DEFAULT_PRESET}")
    if "episodes" in keys and "steps" not in keys:
        lines.append("steps=null")
    for override in overrides:
        key, line = override.key_or_group, override.input_line or ""
        if any((folder / key).is_dir() for folder in folders):
            # Hydra's habit is `+experiment=...`, for a group that has no default.
            lines.append(line.lstrip("+") if key in _TASK_KEYS and not override.package else line)
        elif override.is_delete() or key.startswith("hydra"):
            lines.append(line)
        else:
            # Any key may be set without a `+`: our own check names a wrong one, and offers the right one.
            lines.append("++" + line.lstrip("+"))
    return lines


def missing_option(group: str, option: str, folders: list[Path]) -> InputError:
    return InputError(
        f"There is no {group} called '{option}'. {suggest(option, config_files.options(folders, group))}"
    )


def apply(
    config: dict[str, Any], arguments: Sequence[str], allowed: Sequence[str], refusal: str
) -> dict[str, Any]:
    """A stored config with overrides, which may touch only the `allowed` keys and what lies under them."""
    config = copy.deepcopy(config)
    for override in parse(arguments):
        key = override.key_or_group
        if override.is_sweep_override() or not any(f"{key}.".startswith(f"{name}.") for name in allowed):
            raise InputError(f"'{key}' cannot be changed here. {refusal} What can: {', '.join(allowed)}.")
        *parents, last = key.split(".")
        node = config
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        value = override.value()
        if override.is_delete():
            node.pop(last, None)
        elif isinstance(value, dict) and isinstance(node.get(last), dict):
            node[last] |= value
        else:
            node[last] = value
    return config
