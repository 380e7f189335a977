"""Starting a local Ray that contacts nothing, or joining a cluster, with the user's own code on its workers.

with cluster.connected(config.address, user="source=ray", setting="source.address"):
    import ray  # Only in here, since a call before or after would find no Ray.

    actors = [ray.remote(Actor).options(num_cpus=1).remote(...) for _ in range(8)]
"""

import contextlib
import json
import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

import rlx
from rlx.core import own_files, registry
from rlx.core.errors import InputError, RunError, require

log = logging.getLogger(__name__)

MANY_CPUS = 4096
"""What a local Ray declares by default, so that actors share the cores and none waits for one."""
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONNECT_SECONDS = 5
_WORKER_SETTINGS, _SENT = "RLX_WORKER", "RLX_WORKER_FILES"

_connection = contextlib.ExitStack()
_users = 0
_lock = threading.Lock()


@contextlib.contextmanager
def connected(
    address: str | None,
    *,
    user: str = "Ray",
    setting: str = "address",
    modules: Iterable[str] = (),
    files: Iterable[str | Path] = (),
    cpus: int = MANY_CPUS,
    gpus: int | None = None,
) -> Iterator[None]:
    """Be connected to Ray inside the block. Signal handlers stay as they are.

    With no `address`, this starts a Ray on loopback that declares `cpus` and `gpus` (by default, those it
    finds), and that ends with the block or with this process. Otherwise it joins the cluster at HOST:PORT,
    or with "auto" the one last started on this machine. Inside another such block, in a Ray worker, or after
    the caller's own `ray.init`, it uses the connection that is there, as it is.

    Workers can import the user's own modules, and find and unpickle their plugins. Other nodes are sent the
    files that this process has imported, the plugin folders, `modules`, and what all those import; and the
    `files` that lie in the working directory, under their relative paths. Nothing else is sent.

    Messages call the feature `user`, and the address `setting`.
    """
    global _users
    require("ray", "ray", user)
    with _lock:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            _check_same(address, setting)
        else:
            with contextlib.ExitStack() as stack:
                if address:
                    _join(stack, address, setting, modules, files)
                else:
                    _start(stack, setting, cpus, gpus)
                _connection.push(stack.pop_all())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _connection.close()


def _split(address: str, setting: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname, parts.port
    raise InputError(
        f"{setting}={address} is not the address of a Ray cluster. Give its head as HOST:PORT, such as "
        "10.0.0.1:6379, or auto for the one that runs on this machine."
    )


def _check_same(address: str | None, setting: str) -> None:
    if address and address != "auto":
        host, port = _split(address, setting)
        current = sys.modules["ray"].get_runtime_context().gcs_address
        our_host, our_port = _split(current, setting)
        with contextlib.suppress(OSError):
            found = {each[4][0] for each in socket.getaddrinfo(host, port)}
            if port == our_port and (host in _LOOPBACK or our_host in {host, *found}):
                return
        raise InputError(f"{setting}={address}, but this process already uses the Ray at {current}.")


@contextlib.contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def _runtime_env(roots: list[str], plugins: list[str], files: list[str], **variables: str) -> dict[str, Any]:
    settings = {"version": rlx.__version__, "cwd": str(Path.cwd())}
    paths = {"roots": roots, "plugins": plugins, "files": files}
    # Ray expands $NAME in a variable's value.
    text = json.dumps(settings | paths).replace("$", r"\u0024")
    return {
        "env_vars": {_WORKER_SETTINGS: text, **variables},
        "worker_process_setup_hook": f"{__name__}.{prepare_worker.__name__}",
    }


def prepare_worker() -> None:
    """Ray calls this in each new worker."""
    settings = json.loads(os.environ[_WORKER_SETTINGS])
    if settings["version"] != rlx.__version__:
        raise RunError(
            f"{socket.gethostname()} has rlx {rlx.__version__}. Install {settings['version']} on every node."
        )
    os.environ[_SENT] = str(Path.cwd())
    sys.path += [root for root in map(os.path.abspath, settings["roots"]) if root not in sys.path]
    for folder in settings["plugins"]:
        registry.add_folder(Path(folder).absolute())
    registry.make_local_package()  # So that pickle finds a plugin that nothing here has looked up.
    # Where the node has the working directory too, an env finds its data by the same relative paths.
    if all(Path(settings["cwd"], name).exists() for name in (".", *settings["files"])):
        os.chdir(settings["cwd"])


def sent_folder() -> Path:
    """In a worker: where the files are that it was sent."""
    return Path(os.environ.get(_SENT, ".")).absolute()


def temporary_folder() -> Path:
    """In a worker: where to keep temporary files. A local Ray's is removed with it."""
    return Path(os.environ.get("RLX_RAY_FOLDER") or tempfile.gettempdir())


def _init(
    stack: contextlib.ExitStack, address: str, runtime_env: dict[str, Any], sent: dict[str, bytes]
) -> None:
    quiet = {"RAY_SCHEDULER_EVENTS": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # One attempt, where Ray would go on for minutes.
    with (
        _environment(RAY_gcs_server_port_wait_time_s="1", **quiet),
        tempfile.TemporaryDirectory(prefix="rlx-code-") as folder,
    ):
        # Even an empty one: without it, Ray puts this process's folder ahead of the libraries.
        runtime_env = runtime_env | {"working_dir": folder}
        for name, content in sent.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        import ray
        from ray._private import auto_init_hook, ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # For good: a stray call after the block would start a Ray with Ray's own defaults.
        auto_init_hook.enable_auto_connect = False
        # Ray reads these when it is imported, which may have been before. The first keeps it from looking for
        # this machine's public address. Under `uv run`, the second would upload the whole working directory.
        fixed = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
        for name, value in fixed.items():
            stack.callback(setattr, ray_constants, name, getattr(ray_constants, name))
            setattr(ray_constants, name, value)
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        handler = signal.getsignal(signal.SIGTERM)
        stack.callback(ray.shutdown)
        try:
            ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR)
        finally:
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)


def _start(stack: contextlib.ExitStack, setting: str, cpus: int, gpus: int | None) -> None:
    if os.environ.get("RAY_ADDRESS"):
        log.warning("RAY_ADDRESS is ignored, and a local Ray is started. To join a cluster, set %s.", setting)
    ours = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Settings that are meant for a cluster, such as the address of its Redis, must not reach this Ray.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    keeper = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("local_ray.py"), json.dumps([cpus, gpus])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=plain | ours | {"PYTHONUSERBASE": site.getuserbase()},  # Ray gets another home.
        start_new_session=True,
    )
    stack.enter_context(keeper)
    stack.callback(keeper.send_signal, signal.SIGINT)  # A forked child may hold its input open.
    stack.enter_context(_environment(**ours))
    import ray  # noqa: F401  (while the keeper starts)

    assert keeper.stdout is not None
    answer = json.loads(keeper.stdout.readline() or '{"error": "its process ended"}')
    if "error" in answer:
        raise RunError(f"A local Ray could not be started: {answer['error']}")
    roots, plugins = (list(map(str, folders)) for folders in (own_files.roots(), registry.folders()))
    runtime_env = _runtime_env(roots, plugins, [], HOME=str(Path.home()))
    _init(stack, answer["address"], runtime_env, {})


def _join(
    stack: contextlib.ExitStack,
    address: str,
    setting: str,
    modules: Iterable[str],
    files: Iterable[str | Path],
) -> None:
    if address != "auto":
        try:
            socket.create_connection(_split(address, setting), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"No Ray cluster answers at {setting}={address}: {error}. Start one there, or leave "
                f"{setting} out to use this machine alone."
            ) from None
    # Ray would wait a minute for one to appear.
    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        raise InputError(
            f"{setting}={address}, but this machine is no node of a Ray cluster. Run rlx on one that is, or "
            "first join with `ray start --address=HOST:PORT --num-cpus=0 --num-gpus=0`."
        )
    here = Path.cwd()
    paths = (Path(os.path.normpath(here / file)) for file in files)
    data = {str(path.relative_to(here)): path for path in paths if path.is_relative_to(here)}
    sent = own_files.needed(modules) | {name: path.read_bytes() for name, path in data.items()}
    try:
        _init(stack, address, _runtime_env(["."], ["plugins"], list(data)), sent)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The Ray cluster at {setting}={address} cannot be joined: {str(error).rstrip('.')}. "
            "Run rlx on one of its nodes, with its token and its versions of Ray and Python."
        ) from None
