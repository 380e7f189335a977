"""The command line's `key=value` arguments, made ready for Hydra or applied to a stored config."""

import copy
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from rlx.app import config_files
from rlx.core.errors import InputError
from rlx.core.yaml_files import MOST_DEPTH
from rlx.io.redaction import redact

DEFAULT_PRESET, GRAPH_PRESET = "ppo_cartpole", "ppo_graph"
# These take any text, which Hydra's grammar would want in quotes.
_SOURCE_KEYS = ("init_from", "dataset", "env.model", "env.reward", "env.graph")
_FOLDER_KEYS = ("run_dir", "sweep_dir", "hydra.run.dir", "hydra.sweep.dir")
_TEXT_KEYS = ("name", "tracking.uri", "tracking.experiment", *_FOLDER_KEYS, *_SOURCE_KEYS)
_TASK_KEYS = {"env", "env.id", "agent", "experiment"}
_NEEDS_QUOTES = re.compile(r"[^\w /:+.$%*@?|-]", re.ASCII)
# Quotes, a container, a function, an interpolation or an escape: whoever wrote that knows Hydra's grammar.
_GRAMMAR = re.compile(r"""(^|,) *([\[{'"]|\w*\()|\$\{|\\""", re.ASCII)
# Path's own methods raise on a long value.
_exists, _is_file = os.path.exists, os.path.isfile


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _in_grammar(key: str, value: str, sweeping: bool) -> str:
    """The value with the quotes that Hydra wants round paths and names."""
    if value in ("", "null") or (value[0] in "'\"" and value[-1] in "'\""):
        return value
    if key in _TEXT_KEYS or key.startswith("tracking.tags."):
        several = sweeping and key in _SOURCE_KEYS and "," in value and not _exists(value)
        if not several:
            return quoted(value)
    # A sweep's own folder may be named after the values that it sweeps.
    is_path = _is_file(value) or (_exists(value) and ("/" in value or not sweeping))
    if is_path and _NEEDS_QUOTES.search(value):
        return quoted(value)
    is_list = value[0] + value[-1] == "[]"
    listed = value[1:-1] if is_list else value
    if _GRAMMAR.search(listed):
        return value
    words = (quoted(word.strip()) if _NEEDS_QUOTES.search(word) else word for word in listed.split(","))
    return ("[{}]" if is_list else "{}").format(",".join(words))


def _parse_one(parser: OverridesParser, argument: str, sweeping: bool) -> Override:
    key, sign, value = argument.partition("=")
    if not sign and not argument.startswith("~"):
        raise InputError(f"'{argument}' is not an option or an override. Overrides are written key=value.")
    depths = itertools.accumulate((each in "[{(") - (each in "]})") for each in value)
    if key.count(".") + max(depths, default=0) > MOST_DEPTH:
        raise InputError(f"The value of '{key[:60]}' has more than {MOST_DEPTH} levels.")
    try:
        return parser.parse_overrides([key + sign + _in_grammar(key.lstrip("+"), value, sweeping)])[0]
    except HydraException as error:
        mend = f"Text with special characters needs quotes inside the argument: \"{key}='...'\"."
        if not key.isascii() or re.search(r"[{,][^,:'\"]*[^\0-\x7f][^,:]*:", value):
            mend = "A key with letters outside ASCII can be set only in an experiment file."
        reason = redact(str(error).splitlines()[0])
        raise InputError(f"'{redact(argument)}' cannot be read: {reason}. {mend}") from error


def parse(arguments: Sequence[str], sweeping: bool = False) -> list[Override]:
    parser, parsed = OverridesParser.create(), []
    for argument in arguments:
        parsed.append(_parse_one(parser, argument, sweeping))
        if parsed[-1].is_sweep_override() and not sweeping:
            raise InputError(
                f"'{redact(argument)}' has several values. Use `rlx sweep` to run each, or put a list in "
                "[brackets] and text in quotes."
            )
    return parsed


def _yaml_named(override: Override) -> Path | None:
    value = override.value() if override.key_or_group == "experiment" else None
    return Path(value).expanduser() if isinstance(value, str) and config_files.is_yaml(value) else None


def experiment_file(overrides: Sequence[Override]) -> Path | None:
    """The file that `experiment=some/where.yaml` names."""
    return next((path for path in map(_yaml_named, reversed(overrides)) if path and _is_file(path)), None)


def hydra_line(override: Override) -> str:
    key, line = override.key_or_group, override.input_line or ""
    if experiment_file([override]):
        return f"experiment={config_files.GIVEN_FILE}"
    if (path := _yaml_named(override)) and path.stem not in config_files.options(f"experiment/{path.parent}"):
        raise InputError(f"There is no file {path}. Give an experiment's file, or a name from `rlx list`.")
    if key == "callback" and override.value() is None and not override.is_delete():
        return "callback=[]"
    if config_files.is_group(key):
        # Hydra's habit is `+experiment=...`, for a group that has no default.
        return (
            line.lstrip("+") if key in (*_TASK_KEYS, "search", "callback") and not override.package else line
        )
    if key == "hydra/sweeper":
        raise InputError("rlx brings its own sweeper. For a search, use search=tpe.")
    # Any key may be set without a `+`: our own check names a wrong one, and offers the right one.
    return line if override.is_delete() or key.startswith("hydra") else "++" + line.lstrip("+")


def _own_config_sets_task() -> bool:
    file = config_files.options("")["config"]
    if file.parent == config_files.BUILT_IN:
        return False
    _, content = config_files.read(file)
    chosen = [
        str(key) for entry in content.get("defaults", []) if isinstance(entry, Mapping) for key in entry
    ]
    groups = {key.rpartition(" ")[2].lstrip("/") for key in chosen}
    return bool(groups & _TASK_KEYS) or (isinstance(content.get("env"), Mapping) and "id" in content.env)


def for_hydra(overrides: Sequence[Override], primary: str) -> list[str]:
    """The overrides, with what they imply."""
    keys = {override.key_or_group for override in overrides}
    implied = []
    if primary == "config" and not keys & _TASK_KEYS and not _own_config_sets_task():
        implied.append(f"experiment@_global_={DEFAULT_PRESET}")
    chosen = {override.key_or_group: override.input_line or "" for override in overrides}
    if chosen.get("env", "").endswith("=graph") and not keys & {"agent", "experiment"}:
        implied.append(f"experiment@_global_={GRAPH_PRESET}")
        if chosen.get("init_from", "=null").partition("=")[2] != "null":
            implied.append("pretrain.updates=0")  # Cloning would undo the weights that it starts from.
    if "episodes" in keys and "steps" not in keys:
        implied.append("steps=null")
    return [*implied, *map(hydra_line, overrides)]


def for_fit(graph: Path, arguments: Sequence[str]) -> list[str]:
    """The overrides that `rlx fit GRAPH DATA... KEY=VALUE...` stands for."""
    files = [each for each in arguments if "=" not in each or _is_file(each)]
    given = [each for each in arguments if each not in files]
    if not files:
        raise InputError("Name the logs after the graph file, as in `rlx fit graph.yaml logs.csv`.")
    names = [quoted(str(name).replace("${", "\\${")) for name in (graph, *files)]
    agent = [] if any(each.startswith("agent=") for each in given) else ["agent=likelihood"]
    return ["env=logs", *agent, f"env.graph={names[0]}", f"env.data=[{','.join(names[1:])}]", *given]


def apply(
    config: dict[str, Any], arguments: Sequence[str], allowed: Sequence[str], refusal: str
) -> dict[str, Any]:
    """A stored config with overrides, which may touch only the `allowed` keys and what lies under them."""
    config = copy.deepcopy(config)
    for override in parse(arguments):
        key = override.key_or_group
        if not any(f"{key}.".startswith(f"{name}.") for name in allowed):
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
