"""The command line without the seconds that a new process costs."""

import contextlib
import io
import signal
import sys
from unittest import mock

import pytest

from rlx.app.cli import main


def cli(*arguments, code=0):
    """Run a command, and give all that it printed."""
    output = io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with (
        mock.patch.object(sys, "argv", ["rlx", *map(str, arguments)]),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    assert ended.value.code == code, output.getvalue()
    return output.getvalue()
