"""What a job reads, for a node that does not share the driver's disk.

Files that are named from the working directory down are sent, and keep their paths, so the job's config is
the same everywhere. Any other must be on every node already.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlx.app.stored import named_modules
from rlx.app.sweep.transfer import Listing, files_under
from rlx.core import own_files
from rlx.core.errors import InputError
from rlx.core.registry import EVERY_KIND
from rlx.io import datasets, own_code
from rlx.io.flat import texts
from rlx.io.run_folder import RunFolder

DATASETS = ".minari"
"""Where a job's working directory has the datasets that are named by their ids."""
_GRAPH_KEYS = ("graph", "data", "reward")


def travels(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Too long for a name.
        return False


def _of_run(name: str, *patterns: str) -> Iterator[Path]:
    run = RunFolder.find(name)
    yield from (run.summary_file, run.config_file)
    for pattern in patterns:
        for path in run.path.glob(pattern):
            yield from files_under(path)


def _named(config: dict[str, Any]) -> Iterator[Path]:
    """The files that a config names, but for its dataset."""
    if config["init_from"]:
        weights = "checkpoints/step-*/checkpoint.json", "checkpoints/step-*/weights.safetensors"
        yield from _of_run(config["init_from"], *weights)
    env = config["env"]
    if env["_target_"] == "graph":
        bare = (Path(env["model"]) / "graph.json").is_file()
        yield from files_under(Path(env["model"])) if bare else _of_run(env["model"], "simulator", "code")
    if env["_target_"] in ("graph", "logs"):
        for text in texts([env.get(key) for key in _GRAPH_KEYS]):
            yield from files_under(Path(text).expanduser())
    # Such as a map in env.kwargs. A folder might be anything, and so might a file elsewhere.
    paths = map(Path, texts([config.get(kind) for kind in EVERY_KIND]))
    yield from (path for path in paths if travels(path) and _is_file(path))


class Inputs:
    def __init__(
        self, configs: Sequence[dict[str, Any]], imported: Iterable[str], always: Iterable[Path]
    ) -> None:
        """`configs` show what the sweep's jobs are like, and `imported` what code they were seen to run."""
        modules = {name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in imported}
        self.code = own_files.needed(modules | {name for each in configs for name in named_modules(each)})
        self._always = list(always)
        self._dataset = functools.cache(self._find_dataset)
        everything = {name: path for config in configs for name, path in self._all(config).items()}
        staying = (name for name in everything if not travels(Path(name)))
        self.expected = {name: own_code.file_hash(name) for name in staying}
        """The files that every node must have, with their hashes."""

    @staticmethod
    def _find_dataset(name: str) -> Listing:
        folder = datasets.find(name)
        by_id = not folder.is_relative_to(Path(name).expanduser())
        place = Path(DATASETS, name, "data") if by_id else folder
        return {(place / path.relative_to(folder)).as_posix(): path for path in files_under(folder)}

    def _all(self, config: dict[str, Any]) -> Listing:
        listing = {path.as_posix(): path for path in (*self._always, *_named(config))}
        return listing | (self._dataset(config["dataset"]) if config["dataset"] else {})

    def sent(self, config: dict[str, Any]) -> Listing:
        return {name: path for name, path in self._all(config).items() if travels(Path(name))}

    def trusted(self, config: dict[str, Any], others: Iterable[Path]) -> list[str]:
        """The hashes of the Python among the job's files and `others` that this user has run before."""
        files = (path for path in (*self._all(config).values(), *others) if path.suffix == ".py")
        contents = {str(path): path.read_bytes() for path in files}
        return list(own_code.hashes({k: v for k, v in contents.items() if own_code.trusted(v)}).values())


def listed_files(names: Iterable[str]) -> Iterator[Path]:
    """The files that `hydra.launcher.files` stands for."""
    for name in names:
        path = Path(name).expanduser()
        if not path.exists():
            raise InputError(f"hydra.launcher.files names {name}, which does not exist.")
        if Path.cwd().is_relative_to(path.resolve()):
            raise InputError(
                f"hydra.launcher.files names {name}, which holds the whole working directory. "
                "List only what the jobs read."
            )
        yield from files_under(path)


def differing(expected: dict[str, str | None]) -> list[str]:
    """Those of the files that this machine lacks, or has another version of."""
    return [name for name, digest in expected.items() if own_code.file_hash(name) != digest]
