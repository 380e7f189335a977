"""The command line without the seconds that a new process costs."""

import contextlib
import io
import signal
import sys
from unittest import mock

import pytest

from rlx.app import peek
from rlx.app.cli import main
from rlx.core import registry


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


@pytest.fixture
def own_plugins(monkeypatch):
    """Forget this test's plugins afterwards, as the end of a process would."""
    monkeypatch.setattr(registry, "broken", {})
    yield

    def is_own(module):
        return module.startswith((registry.LOCAL_PACKAGE, "own_"))

    for name in list(filter(is_own, sys.modules)):
        del sys.modules[name]
    for key, classes in list(registry._registered.items()):
        for module in list(filter(is_own, classes)):
            del classes[module]
        if not classes:
            del registry._registered[key]
    for cached in (registry._installed, registry.config_folders, peek.config_class):
        cached.cache_clear()
