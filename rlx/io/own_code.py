"""The user's own env and plugin files: using them, copying them into a run, and trusting those copies."""

import hashlib
import logging
import os
import sys
from pathlib import Path, PurePosixPath

import platformdirs

from rlx.core import registry
from rlx.core.errors import InputError
from rlx.core.own_files import roots
from rlx.io.run_folder import RunFolder

log = logging.getLogger(__name__)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _trust_list() -> Path:
    """A folder with an empty file for each hash that this user has run. It is never inside a run."""
    return Path(os.environ.get("RLX_DATA_DIR") or platformdirs.user_data_dir("rlx")) / "trusted"


def trust(content: bytes) -> None:
    trust_hash(_sha256(content))


def trust_hash(digest: str) -> None:
    try:
        _trust_list().mkdir(parents=True, exist_ok=True)
        (_trust_list() / digest).touch()
    except OSError as error:
        log.debug("The list of trusted files cannot be written: %s", error)


def trusted(content: bytes) -> bool:
    return (_trust_list() / _sha256(content)).exists()


def trusted_hashes() -> list[str]:
    return sorted(path.name for path in _trust_list().glob("*"))


def is_rlx_checkout(folder: Path) -> bool:
    """Its `conf` and `plugins` are the built-in ones, not a user's."""
    return (folder / "rlx" / "core" / "registry.py").exists()


def use_own_plugins(folder: Path) -> None:
    if not is_rlx_checkout(folder):
        registry.add_folder(folder / "plugins")


def use_folder(folder: Path) -> None:
    """Make the modules and plugins in `folder` importable."""
    # Last, so that a file called random.py breaks no library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    use_own_plugins(folder)


def use_working_directory() -> None:
    here = Path.cwd()
    # What lies inside a run folder may be a stranger's, and runs only by way of `use_stored`.
    if not any(
        (folder / "summary.json").exists() and (folder / "config.yaml").exists()
        for folder in (here, *here.parents)
    ):
        use_folder(here)


def hashes(files: dict[str, bytes]) -> dict[str, str]:
    return {relative: _sha256(content) for relative, content in files.items()}


def file_hash(path: str | Path) -> str | None:
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def store(run: RunFolder, files: dict[str, bytes]) -> None:
    for relative, content in files.items():
        (run.code / relative).parent.mkdir(parents=True, exist_ok=True)
        if file_hash(run.code / relative) != _sha256(content):  # In a moved run it may be the only copy.
            (run.code / relative).write_bytes(content)
        trust(content)


def _here(relative: str) -> Path | None:
    return next((root / relative for root in roots() if (root / relative).is_file()), None)


def unchanged(recorded: dict[str, str]) -> bool:
    """Whether the files here are those that a run recorded."""
    return all(
        (file := _here(name)) and _sha256(file.read_bytes()) == digest for name, digest in recorded.items()
    )


def check_named_module(run: RunFolder, module: str) -> None:
    """Refuse a module that a run's config names, if it may have come with the run, as `theirs.evil` has."""
    for root in roots() if module else ():
        if run.path.resolve().is_relative_to(top := (root / module.partition(".")[0]).resolve()):
            files = [path for suffix in ("py", "pyc", "so") for path in top.rglob(f"*.{suffix}")]
            if not all(trusted(path.read_bytes()) for path in files if "__pycache__" not in path.parts):
                raise InputError(
                    f"This run would import {module}, from beside it. Read that, then add --trust."
                )


def check_carried(folder: Path, trust_it: bool) -> None:
    """Refuse a run's folder of Python unless this user has run every file in it before, or now trusts it."""
    # Every file counts, listed or not: Python would also load a .pyc or a .so from there.
    carried = [path for path in folder.rglob("*") if path.is_file() or path.is_symlink()]
    unknown = [path for path in carried if path.is_symlink() or not trusted(path.read_bytes())]
    if unknown and not trust_it:
        raise InputError(
            f"This run carries Python that you have not run before: {', '.join(map(str, unknown))}. "
            "Read it, then add --trust to an `rlx eval` or `rlx resume` of the run."
        )
    for path in unknown:
        trust(path.read_bytes())


def use_stored(run: RunFolder, trust_it: bool) -> list[str]:
    """Make a run's own files importable, from its copies if they are not here. Gives those that differ."""
    changed, missing = [], False
    for part in ("code", "reward"):
        check_carried(run.simulator / part, trust_it)
    for relative, recorded in run.summary().get("code", {}).items():
        if PurePosixPath(relative).is_absolute() or ".." in PurePosixPath(relative).parts:
            raise InputError(f"{run.summary_file} names a file outside the run: {relative}.")
        here = _here(relative)
        file = here or run.code / relative
        if not file.is_file():
            raise InputError(f"This run needs {relative}. Put it in the working directory.")
        missing |= here is None
        if _sha256(file.read_bytes()) != recorded:
            changed.append(relative)
    if missing:
        check_carried(run.code, trust_it)
        # Byte code would make the folder look changed, here and in subprocesses.
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        use_folder(run.code.absolute())
    return changed
