"""A command in a process of its own, without the seconds that importing torch takes."""

import functools
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlx.app.cli import main
from rlx.app.sweep.pools import Nursery
from rlx.app.sweep.worker import send_output_to

_nursery = functools.cache(Nursery)


def _command(arguments: Sequence[str], environment: Mapping[str, str], output: str) -> None:
    os.environ.clear()
    os.environ.update(environment)
    send_output_to(output)
    sys.argv = ["rlx", *arguments]
    main()


def run_forked(arguments: Sequence[str], environment: Mapping[str, str]) -> tuple[int, str]:
    """The exit code of `rlx ARGUMENTS`, with these variables added, and all that it printed."""
    with tempfile.NamedTemporaryFile() as output:
        process = _nursery().fork(_command, arguments, os.environ | dict(environment), output.name)
        try:
            process.join()
        finally:
            process.kill()
        return process.exitcode, Path(output.name).read_text()
