"""The two kinds of failure that the command line reports without a traceback."""

import difflib
import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

_LIBRARIES = ("<", sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]))


class InputError(Exception):
    """The user's input is wrong (exit code 2). The message names the cause and the mend."""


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


def describe(error: BaseException) -> str:
    """An exception as one phrase, with the last line of the user's own code that it passed through."""
    if isinstance(error, InputError | RunError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
