"""Filling in a template that extends `pages/base.html`."""

from pathlib import Path
from typing import Any

import jinja2

from rlx.io.run_folder import write_atomically


def write_page(template: str, path: Path, /, **values: Any) -> None:
    """`template` is a path below `rlx/app`."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader("rlx.app", ""), autoescape=True)
    write_atomically(path, templates.get_template(template).render(values).encode())
