"""docs/reference.md, from the commands and the config classes: `python -m rlx.app.reference FILE`."""

import inspect
import re
import sys
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hydra
import typer

from rlx.app import config_files
from rlx.app.cli import app
from rlx.app.compose import plain
from rlx.app.config_keys import NO_DEFAULT, Key, keys, meaning
from rlx.app.plan import RunConfig
from rlx.app.sweep.ray_slots import RayConfig
from rlx.app.sweep.search import SearchConfig
from rlx.app.sweep.slots import SlotsConfig
from rlx.core import registry
from rlx.io.flat import as_text

COMMAND = "python -m rlx.app.reference docs/reference.md"
_LAUNCHERS = {"slots": SlotsConfig, "ray": RayConfig}


class _Choice(NamedTuple):
    """One of a group's files."""

    name: str
    about: str
    keys: list[Key]
    meanings: list[str]


def _prose(text: str) -> str:
    """Text for a table's cell, in which only `code` is markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = (re.sub(r"([<*\[])", r"\\\1", part) for part in parts[::2])
    return "`".join(parts).replace("|", "\\|")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_prose, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _option(option: Any, declared: Any) -> tuple[str, str, str, str]:
    if option.param_type_name == "argument":
        return f"`{option.metavar or option.name.upper()}`", "", "", option.help or ""
    ends = (("from", declared.min), ("up to", declared.max))
    takes = " ".join(f"{word} {end:,}" for word, end in ends if end is not None)
    value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
    default = "" if option.is_flag or option.default is None else f"`{option.default}`"
    return f"`{', '.join(option.opts)}{value}`", takes, default, option.help or ""


def _commands() -> Iterator[str]:
    top: Any = typer.main.get_command(app)
    for name, command in top.commands.items():
        yield f"### rlx {name}"
        yield _prose(command.help.partition("\n\n")[0])
        hints = typing.get_type_hints(inspect.unwrap(command.callback), include_extras=True)
        rows = (_option(each, hints[each.name].__metadata__[0]) for each in command.params)
        yield _table(("Argument", "Range", "Default", "Meaning"), rows)


def _composed(*overrides: str) -> dict[str, Any]:
    return plain(hydra.compose("config", list(overrides)), resolve=False)


def _filled(key: Key, values: Any) -> Key:
    for part in key.name.split("."):
        if not isinstance(values, dict) or part not in values:
            return key
        values = values[part]
    return key._replace(default=NO_DEFAULT if values == "???" else values)


def _choice(group: str, name: str, found: Iterable[Key], values: dict[str, Any], about: str = "") -> _Choice:
    files = config_files.options("" if group == "run" else group)
    filled = [_filled(key, values) for key in found]
    plugin, ordered = values.get("_target_", name), [files[name], *files.values()]
    return _Choice(name, about, filled, [meaning(key.name, group, plugin, ordered) for key in filled])


def _plugins(kind: str) -> Iterator[_Choice]:
    for name, file in config_files.options(kind).items():
        if file.parents[1] == config_files.BUILT_IN:
            values = _composed(f"{kind}={name}")[kind]
            values = values if kind in registry.KINDS else values[name]
            cls = registry.lookup(kind, values["_target_"])
            about = config_files.heading(file.read_text(encoding="utf-8"))
            about = about or (inspect.getdoc(cls) or "").partition("\n\n")[0]
            yield _choice(kind, name, keys(cls.Config), values, about)


def _shown(default: Any) -> str:
    return "???" if default is NO_DEFAULT else as_text(default)


def _keys_table(prefix: str, choices: Sequence[_Choice]) -> str:
    """A row for each key; and more where choices differ in its type or meaning, which then name theirs."""
    forms: dict[str, dict[tuple[str, str], dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for choice in choices:
        for key, said in zip(choice.keys, choice.meanings, strict=True):
            if not said:
                raise LookupError(f"{prefix}{key.name} needs a comment in conf/, or a line in meanings.yaml")
            forms[key.name][key.type, said][choice.name] = _shown(key.default)
    rows = []
    for name in sorted(forms) if len(choices) > 1 else forms:
        usual_first = sorted(forms[name].items(), key=lambda form: -len(form[1]))
        for rare, ((takes, said), defaults) in enumerate(usual_first):
            default = f"`{defaults[min(defaults)]}`" if len(set(defaults.values())) == 1 else "by choice"
            only = f" for {', '.join(defaults)}" if rare else ""
            rows.append((f"`{prefix}{name}`{only}", takes, default.replace("`???`", "none"), said))
    return _table(("Key", "Takes", "Default", "Meaning"), rows)


def _group(group: str, prefix: str, choices: Sequence[_Choice]) -> Iterator[str]:
    yield f"## {group}"
    yield _keys_table(prefix, choices)
    for choice in choices:
        own = (key for key in choice.keys if not re.search(r"\.N(AME)?\.", key.name))
        yield f"### {group}={choice.name}"
        yield _prose(choice.about)
        yield ", ".join(f"`{key.name}={_shown(key.default)}`" for key in own) or "It has no keys."


def _configs() -> Iterator[str]:
    run = [*keys(RunConfig), Key("sweep_dir", "text; or `null`", None)]
    yield "## The run"
    yield _keys_table("", [_choice("run", "config", run, _composed())])
    for kind in registry.EVERY_KIND:
        prefix = f"{kind}." if kind in registry.KINDS else f"{kind}.NAME."
        yield from _group(kind, prefix, list(_plugins(kind)))
    searches = [
        _choice("search", name, keys(SearchConfig), _composed(f"search={name}")["search"])
        for name in config_files.options("search")
    ]
    yield from _group("search", "search.", searches)
    files = config_files.options("hydra/launcher")
    launchers = [
        _choice("hydra/launcher", name, keys(cls), plain(config_files.read(files[name])[1], resolve=False))
        for name, cls in _LAUNCHERS.items()
    ]
    yield from _group("hydra/launcher", "hydra.launcher.", launchers)


def page() -> str:
    config_files.forget()
    opening = (
        f"# Reference\n\nEvery command and config key. `{COMMAND}` writes this page from the code.\n\n"
        "Each group has a table of its keys, and then each choice with the keys that it has and their\n"
        "defaults. A preset or an agent may set others, which `rlx train --cfg job` shows. `???` must be\n"
        "given. [Configuration](configuration.md) says how settings combine."
    )
    with hydra.initialize_config_module("rlx.conf", version_base="1.3"):
        return "\n\n".join(filter(None, [opening, "## Commands", *_commands(), *_configs()])) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
