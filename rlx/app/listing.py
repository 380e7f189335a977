"""`rlx list`: what can be selected, and where each came from."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from rich.table import Table

from rlx.app import config_files
from rlx.app.display import console
from rlx.core import registry
from rlx.core.errors import InputError, suggest

_GROUPS = (*registry.EVERY_KIND, "experiment", "search")


def _summary(cls: type) -> str:
    return (cls.__doc__ or "").strip().partition("\n")[0]


def _target(content: Any, group: str, name: str) -> str:
    """The plugin that a config file selects: the one that it names, or else its namesake."""
    values = OmegaConf.to_container(content)
    assert isinstance(values, dict)
    parts = (values, values.get(group), values.get(name))
    return next(
        (str(part["_target_"]) for part in parts if isinstance(part, dict) and "_target_" in part), name
    )


def _origin(file: Path) -> str:
    packages = {config_files.BUILT_IN: "rlx"} | registry.config_folders()
    return packages.get(file.parents[1], f"conf/{file.parent.name}/{file.name}")


def _rows(group: str, problems: list[str]) -> list[tuple[str, str, str]]:
    plugins = registry.available(group) if group in registry.EVERY_KIND else {}
    rows, selectable = [], set()
    for name, file in config_files.options(group).items():
        try:
            text, content = config_files.read(file)
        except InputError as error:
            problems.append(str(error))
            continue
        about, origins, target = config_files.heading(text), [_origin(file)], _target(content, group, name)
        selectable.add(target)
        if target in plugins:
            cls, origin = plugins[target]
            about = about or _summary(cls)
            origins = origins if origin == "rlx" else [origin, *origins]
        rows.append((name, ", ".join(dict.fromkeys(origins)), about))
    for name in plugins.keys() - selectable - {row[0] for row in rows}:
        cls, origin = plugins[name]
        rows.append((name, origin, f"{_summary(cls)} (needs conf/{group}/{name}.yaml)"))
    return sorted(rows)


def show(wanted: str | None) -> None:
    singular = wanted and wanted.lower().replace("memories", "memory").removesuffix("s")
    if wanted and singular not in _GROUPS:
        raise InputError(f"There is nothing called '{wanted}' to list. {suggest(wanted, _GROUPS)}")
    config_files.use(None)
    screen = console()
    problems: list[str] = []
    for group in [singular] if singular else _GROUPS:
        table = Table(f"{group}=", "from", "", box=None, padding=(0, 2, 0, 0))
        for column in table.columns[:2]:
            column.overflow = "fold"
        for row in _rows(group, problems):
            table.add_row(*row)
        screen.print(table, "")
    problems += [f"{source.path} failed to load: {reason}" for source, reason in registry.broken.items()]
    for problem in (*problems, *registry.clashes()):
        screen.print(problem, style="yellow")
