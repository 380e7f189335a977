"""Where Hydra finds the user's own config files, and how it reads them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

import rlx.conf
from rlx.core import registry
from rlx.core.errors import InputError
from rlx.core.yaml_files import read_yaml
from rlx.io.own_code import is_rlx_checkout

BUILT_IN = Path(rlx.conf.__file__).parent
GIVEN_FILE = "given_file"
_SUFFIXES = (".yaml", ".yml")
# Hydra's own reading misses it below a comment or `---`, and stumbles over one such as `# @author A B`.
_PACKAGE = re.compile(r"^ *#[ \t]*@package[ \t\xa0]+([^\s#]+)", re.MULTILINE)


def is_yaml(name: str | Path) -> bool:
    return str(name).lower().endswith(_SUFFIXES)


def read(path: Path) -> tuple[str, Any]:
    """A config file's text and content."""
    # A config.yaml is read unasked, and only adds to ours.
    text, content = read_yaml(path, OmegaConf.create, may_be_empty=path.stem == "config")
    if "defaults" in content and not OmegaConf.is_list(content.defaults):
        raise InputError(f"{path}: `defaults` must be a list, with lines such as `- override /agent: sac`.")
    return text, content


def heading(text: str) -> str:
    """The comment with which a config file says what it is, if it has one."""
    return next((line[2:] for line in text.splitlines()[:2] if line.startswith("# ") and "@" not in line), "")


def _as_overrides(defaults: Any) -> list[Any]:
    """A defaults list in which `agent: sac` replaces our choice. Hydra wants such entries last."""
    entries = [
        {f"override /{key}" if key in registry.EVERY_KIND else key: option for key, option in entry.items()}
        if OmegaConf.is_dict(entry)
        else entry
        for entry in defaults
    ]
    return sorted(entries, key=lambda entry: "override " in str(entry))


class OwnSource(ConfigSource):
    """A folder of the user's. Its `config.yaml` adds to ours, under the name `own_config`."""

    @staticmethod
    def scheme() -> str:
        return "own"

    def _files(self, config_path: str) -> Sequence[Path]:
        name = config_path.removesuffix(".yaml").removesuffix(".yml")
        if name == "config":
            return []
        wanted = Path(self.path, "config" if name == "own_config" else name)
        named = (file for file in wanted.parent.glob("*") if file.stem == wanted.name)
        return sorted(file for file in named if is_yaml(file) and file.is_file())

    def load_config(self, config_path: str) -> ConfigResult:
        file, *others = self._files(config_path)
        if others:
            raise InputError(f"{file} and {others[0].name} beside it have one name. Keep one.")
        text, content = read(file)
        header = {"package": next(iter(_PACKAGE.findall(text)), None)}
        if config_path.startswith("own_config") and "defaults" in content:
            content.defaults = _as_overrides(content.defaults)
        if config_path.startswith("experiment/") and header["package"] is None:
            header["package"] = "_global_"
        return ConfigResult(config=content, path=self.full_path(), provider=self.provider, header=header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return bool(self._files(config_path))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = sorted(Path(self.path, config_path).iterdir())
        groups = [entry.name for entry in entries if entry.is_dir() and entry.name != "__pycache__"]
        configs = [entry.stem for entry in entries if is_yaml(entry)]
        return {ObjectType.GROUP: groups, ObjectType.CONFIG: configs, None: groups + configs}[results_filter]


class GivenFile(OwnSource):
    """One experiment file, anywhere."""

    @staticmethod
    def scheme() -> str:
        return "given"

    def _files(self, config_path: str) -> Sequence[Path]:
        return [Path(self.path)] if config_path.removesuffix(".yaml") == f"experiment/{GIVEN_FILE}" else []

    def available(self) -> bool:
        return True


class OwnFolders(SearchPathPlugin):
    """Puts the user's folders first, so that a file of theirs replaces ours of the same name.

    Those of installed packages come last, so that installing one changes no existing choice.
    """

    folders: ClassVar[list[Path]] = []
    installed: ClassVar[list[Path]] = []
    given_file: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in reversed(self.folders):
            search_path.prepend("own", f"own://{folder}")
        for folder in self.installed:
            search_path.append("installed", f"own://{folder}")
        if self.given_file:
            search_path.prepend("own", f"given://{self.given_file.absolute()}")


def use(config_dir: str | None, given_file: Path | None = None) -> None:
    """Search `--config-dir`, then `./conf`, then the built-in configs, then installed packages'."""
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"--config-dir {config_dir} is not a folder.")
    folders = [Path(config_dir)] if config_dir else []
    if Path("conf").is_dir() and not is_rlx_checkout(Path.cwd()):
        folders.append(Path("conf"))
    OwnFolders.folders, OwnFolders.given_file = [folder.absolute() for folder in folders], given_file
    OwnFolders.installed = list(registry.config_folders())
    for plugin in (OwnSource, GivenFile, OwnFolders):
        Plugins.instance().register(plugin)


def forget() -> None:
    """Leave another Hydra program in this process its own search path."""
    OwnFolders.folders, OwnFolders.installed, OwnFolders.given_file = [], [], None


def _searched() -> list[Path]:
    return [*OwnFolders.folders, BUILT_IN, *OwnFolders.installed]


def is_group(key: str) -> bool:
    return not key.startswith("hydra") and any(os.path.isdir(folder / key) for folder in _searched())  # noqa: PTH112


def options(group: str) -> dict[str, Path]:
    """A group's config files by name."""
    files = (file for folder in reversed(_searched()) for file in sorted((folder / group).glob("*")))
    return {file.stem: file for file in files if is_yaml(file)}
