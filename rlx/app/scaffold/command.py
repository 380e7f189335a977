"""One `rlx new`. The files beside this one are its templates."""

import keyword
import os
import re
from pathlib import Path

from omegaconf import OmegaConf

from rlx.app import config_files
from rlx.core import registry
from rlx.core.errors import InputError, suggest
from rlx.io.own_code import is_rlx_checkout

# The contract that tests each kind, and what else it needs selected.
_TESTS = {
    "agent": ("contract", "AgentContract", ()),
    "env": ("kinds", "EnvContract", ()),
    "network": ("contract", "AgentContract", ("agent=ppo",)),
    "memory": ("contract", "AgentContract", ("agent=dqn",)),
    "source": ("contract", "SourceContract", ("agent=ppo",)),
    "callback": ("kinds", "CallbackContract", ()),
}
_TEST = """from rlx.testing import {module}


class TestTemplateName({module}.{contract}):
    overrides = ({overrides})
"""


def _check_name(kind: str, name: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9_]{0,59}", name):
        raise InputError(f"'{name}' will not do. Use small letters, digits and _, as in my_{kind}.")
    # Python, YAML or the command line would read these as something else.
    if keyword.iskeyword(name) or name in ("inf", "nan") or OmegaConf.create(f"a: {name}").a != name:
        raise InputError(f"'{name}' has a meaning of its own. Choose another name, such as my_{kind}.")
    config_files.use(None)
    call = re.compile(rf"""register\(["']{name}["']\)""".encode())
    users = [each.path for each in registry.mentioning(name) if call.search(each.path.read_bytes())]
    if user := config_files.options(kind).get(name) or next(iter(users), None):
        raise InputError(f"The name '{name}' is taken by {user}. Choose another.")


def new(kind: str, name: str) -> None:
    if kind == "graph":
        from rlx.app.scaffold.graph import new_graph

        new_graph(Path(name))
        return
    if kind not in _TESTS:
        raise InputError(f"There is no kind of plugin called '{kind}'. {suggest(kind, [*_TESTS, 'graph'])}")
    if is_rlx_checkout(Path.cwd()):
        raise InputError("This is rlx's own checkout. Run `rlx new` in your project's folder.")
    _check_name(kind, name)
    module, contract, others = _TESTS[kind]
    selection = [*others, f"{kind}={name}"]
    listed = ", ".join(f'"{each}"' for each in selection) + "," * (not others)
    test = Path("tests", f"test_{name}.py")
    files = {
        Path("plugins", f"{name}.py"): Path(__file__).with_name(f"{kind}.py").read_text(),
        Path("conf", kind, f"{name}.yaml"): Path(__file__).with_name(f"{kind}.yaml").read_text(),
        test: _TEST.format(module=module, contract=contract, overrides=listed),
    }
    for path in filter(os.path.lexists, (*files, Path("plugins", name))):
        raise InputError(f"{path} already exists, so nothing was written. Choose another name.")
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {error.filename}: {error.strerror}.") from error
    words = {"template_name": name, "TemplateName": name.title().replace("_", "")}
    for path, text in files.items():
        with path.open("x") as file:
            file.write(re.sub("|".join(words), lambda found: words[found[0]], text))
        print(f"Wrote {path}")
    print(f"Next:\n  rlx train {' '.join(selection)}\n  pytest {test}")
