"""One `rlx compare`."""

import json
from collections.abc import Sequence
from pathlib import Path

from rlx.app.compare import analysis, entries, html, tables
from rlx.app.display import console
from rlx.core.errors import InputError
from rlx.io.own_code import use_own_plugins
from rlx.io.run_folder import write_atomically


def compare(
    names: Sequence[str], metric: str | None, as_json: bool, csv: Path | None, page: Path | None
) -> None:
    for path, suffixes in ((csv, (".csv",)), (page, (".html", ".htm"))):
        # So that a forgotten file name cannot overwrite whatever argument comes next.
        if path and (path.suffix.lower() not in suffixes or not path.parent.is_dir()):
            raise InputError(f"{path} must end in {suffixes[0]}, and lie in a folder that exists.")
    use_own_plugins(Path.cwd())  # For their defaults, and only if this user has run them before.
    runs, sweeps = entries.find(names)
    found = entries.read(runs, sweeps)
    chosen = {entry.settings["eval.metric"] for entry in found}
    metric = metric or (chosen.pop() if len(chosen) == 1 else "return")
    result = analysis.compare(found, metric.removeprefix("eval/"))
    if csv:
        write_atomically(csv, tables.as_csv(result).encode("utf-8-sig"))
    if page:
        html.write(result, sweeps[0].summary().get("importances", {}) if len(sweeps) == 1 else {}, page)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2))
    else:
        tables.show(result, console())
