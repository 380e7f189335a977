"""The two kinds of failure that the command line reports without a traceback."""

import contextlib
import difflib
import errno
import importlib.util
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

# In a checkout, the built-in plugins lie beside the package.
_LIBRARIES = (
    "<",
    sys.prefix,
    sys.base_prefix,
    *(f"{Path(__file__).parents[2]}/{n}/" for n in ("rlx", "plugins")),
)
_NO_ROOM = "Free some space, or use another disk."
_WRITING_MENDS = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EROFS: "Use a folder that can be written.",
}


class InputError(Exception):
    """The user's input is wrong (exit code 2). The message names the cause and the mend."""


class Damaged(InputError):
    """A stored file is not as it was written."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged. Restore it from a copy of the run."


class RunError(Exception):
    """A valid run failed (exit code 1). The message names the step and the source."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them when none is near."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    if near := difflib.get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}."


def require(module: str, extra: str, user: str) -> None:
    """Stop with the install command if `module`, which comes with one of our extras, is missing."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f'{user} needs {module}. In your clone of rlx, run: pip install ".[{extra}]"')


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make an OSError name `path`. It would name a temporary file, or none."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def _last_own_line(error: BaseException) -> str:
    """The last line of the user's own code that an exception passed through, in brackets, if there is one."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


def describe(error: BaseException) -> str:
    """An exception as one phrase, with the last line of the user's own code that it passed through."""
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, OSError) and (mend := _WRITING_MENDS.get(error.errno or 0)):
        return f"Cannot write {error.filename or 'a file'}: {error.strerror}{_last_own_line(error)}. {mend}"
    return f"{type(error).__name__}: {error}{_last_own_line(error)}"
