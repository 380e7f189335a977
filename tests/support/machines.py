"""Machines made of Linux namespaces, which have no way out, and a Ray cluster on them."""

import contextlib
import functools
import ipaddress
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

DEAD_END = "198.51.100.1"
HEAD, SECOND = "192.0.2.1", "192.0.2.2"
ADDRESS = f"{HEAD}:6379"
_UNSHARE = "unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
_CALLS = "trace=bind,connect,sendto,sendmsg,sendmmsg"
# `ray start`, but for its habit of looking up the route to a public address in order to learn its own.
_RAY = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main
own = sys.argv.pop(1)
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: own
main()
"""


@functools.cache
def _obstacle():
    for tool in ("unshare", "nsenter", "ip", "strace"):
        if not shutil.which(tool):
            return f"{tool} is not installed"
    script = "ip link add type veth && mount -t tmpfs none /dev/shm && strace -o /dev/null true"
    tried = subprocess.run([*_UNSHARE, "sh", "-c", script], capture_output=True, text=True)
    return tried.returncode and f"namespaces cannot be made here: {tried.stderr.strip()}"


def until(condition, *processes):
    """Wait for `condition`, as long as the processes live."""
    while not (found := condition()):
        for process in processes:
            assert process.poll() is None, process.communicate()[0]
        time.sleep(0.1)
    return found


class Machine:
    """It has its own network, processes, name, home and temporary folder, and cannot see into `hidden`."""

    def __init__(self, name, hidden=()):
        if _obstacle():
            pytest.skip(_obstacle())
        self.folder = Path(tempfile.mkdtemp(prefix="m", dir="/tmp"))  # Short, for Ray's sockets.
        self.home, self.temporary = self.folder / "home", self.folder / "t"
        self.home.mkdir()
        self.temporary.mkdir()
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost {name}\n::1 localhost\n")
        (self.folder / "resolv.conf").write_text(f"nameserver {DEAD_END}\n")
        self.environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("RAY_") and not key.lower().endswith("_proxy")
        } | {"HOME": str(self.home), "TMPDIR": str(self.temporary)}
        script = f"""
            hostname {name}
            for file in hosts resolv.conf; do mount --bind {self.folder}/$file /etc/$file; done
            for folder in /dev/shm "$@"; do mount -t tmpfs none "$folder"; done
            ip link set lo up
            ip link add name dead type veth peer name end
            ip address add {DEAD_END}/24 dev dead
            ip link set dev dead up && ip link set dev end up
            ip route add default dev dead
            echo ready; read line
        """
        self._holder = subprocess.Popen(
            [*_UNSHARE, "bash", "-ec", script, "bash", *hidden],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
        )
        assert self._holder.stdout.readline() == b"ready\n"
        [self._first] = psutil.Process(self._holder.pid).children()
        self.pid = self._first.pid
        # If its network ended with its processes, the other end of its cable would vanish too.
        self._network = os.open(f"/proc/{self.pid}/ns/net", os.O_RDONLY)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        os.close(self._network)
        shutil.rmtree(self.folder)

    def kill(self):
        """SIGKILL every process on it."""
        if self._holder.poll() is None:
            self._first.kill()
            self._holder.communicate()

    def start(self, *command, env=None, cwd=None, recorded=False, **options):
        entering = "nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid"
        log = tempfile.mkstemp(".trace", dir=self.folder)[1] if recorded else None
        strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", _CALLS, "-e", "signal=none", "-o", log]
        inside = "env", f"--chdir={cwd or Path.cwd()}", *strace * recorded, *command
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            [*entering, *map(str, inside)], env=self.environment | (env or {}), **output | options
        )

    def run(self, *command, code=0, **options):
        return finished(self.start(*command, **options), code)

    def processes(self):
        """The names of all that runs on it."""
        listed = self.run("sh", "-c", "cat /proc/[0-9]*/comm 2>/dev/null; true", cwd="/").split()
        return sorted(set(listed) - {"bash", "sh", "cat"})

    def addresses(self):
        """Every address that a recorded command bound, connected to or sent to."""
        text = "".join(path.read_text(errors="replace") for path in self.folder.glob("*.trace"))
        found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
        parsed = map(ipaddress.ip_address, found)
        return {getattr(address, "ipv4_mapped", None) or address for address in parsed}

    def outside_loopback(self):
        return {str(address) for address in self.addresses() if not address.is_loopback}


def finished(process, code=0):
    output = process.communicate()[0]
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def _start_ray(machine, own, *options):
    # As in docs/cluster-sweeps.md: without this file, Ray asks the cloud's metadata addresses where it is.
    (machine.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    machine.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "ab" * 32}
    guards = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
    guards["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps the node's other processes from that lookup.
    small = "--object-store-memory=100000000", '--resources={"TPU": 0}'
    command = (
        sys.executable,
        "-c",
        _RAY,
        own,
        "start",
        "--block",
        f"--node-ip-address={own}",
        *small,
        *options,
    )
    log = machine.folder / "ray.log"
    with log.open("w") as file:
        env = guards | {"RAY_enable_worker_prestart": "0", "PYTHONUNBUFFERED": "1"}
        node = machine.start(*command, env=env, cwd=machine.home, recorded=True, stdout=file)
    until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
    assert node.poll() is None, log.read_text()


@contextlib.contextmanager
def two_nodes(head_has, second_has):
    """A cluster whose head has the working directory. Neither node can see the other's files."""
    with Machine("head") as head, Machine("second", [Path.cwd(), head.folder]) as second:
        head.run("mount", "-t", "tmpfs", "none", second.folder)
        second.environment |= {name: str(second.home / name) for name in ("RLX_CACHE_DIR", "RLX_DATA_DIR")}
        link = (
            "ip",
            "link",
            "add",
            "name",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            str(second.pid),
        )
        subprocess.run(["nsenter", f"--target={head.pid}", "--net", *link], check=True)
        for machine, own in ((head, HEAD), (second, SECOND)):
            machine.run("sh", "-c", f"ip address add {own}/24 dev wire && ip link set wire up", cwd="/")
        _start_ray(head, HEAD, "--head", "--include-dashboard=false", "--disable-usage-stats", *head_has)
        _start_ray(second, SECOND, f"--address={ADDRESS}", *second_has)
        yield head, second
        for machine in (head, second):
            others = machine.outside_loopback() - {HEAD, SECOND, "0.0.0.0", "::"}
            assert not others, others
