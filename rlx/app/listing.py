"""`rlx list`: what can be selected."""

from rich.table import Table

from rlx.app import config_files
from rlx.app.display import console
from rlx.core import registry
from rlx.core.errors import InputError, suggest

_GROUPS = (*registry.KINDS, "experiment", "search")


def show(wanted: str | None) -> None:
    singular = wanted and wanted.lower().replace("memories", "memory").removesuffix("s")
    if wanted and singular not in _GROUPS:
        raise InputError(f"There is nothing called '{wanted}' to list. {suggest(wanted, _GROUPS)}")
    config_files.use(None)
    screen = console()
    for group in [singular] if singular else _GROUPS:
        plugins = registry.available(group) if group in registry.KINDS else {}
        files = config_files.options(group)
        table = Table(f"{group}=", "from", "", box=None, padding=(0, 2, 0, 0))
        for name in sorted(files.keys() | plugins.keys()):
            if name in plugins:
                cls, origin = plugins[name]
                about = (cls.__doc__ or "").strip().partition("\n")[0]
                about += "" if name in files else f" (needs conf/{group}/{name}.yaml)"
            else:
                built_in = files[name].is_relative_to(config_files.BUILT_IN)
                origin = "rlx" if built_in else f"conf/{group}/{files[name].name}"
                lines = config_files.read(files[name])[0].splitlines()
                about = next(
                    (line[2:] for line in lines[:2] if line.startswith("# ") and "@" not in line), ""
                )
            table.add_row(name, origin, about)
        screen.print(table, "")
    for source, reason in registry.broken.items():
        screen.print(f"{source.path} failed to load: {reason}", style="yellow")
