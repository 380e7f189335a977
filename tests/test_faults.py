"""Full and read-only disks, damage, and runs that move. benchmarks/faults.py has the long trials."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
import time
from pathlib import Path

import psutil
import pytest
from helpers import PROBES, all_runs, client, command, forked, processes_here, small, train, write
from in_process import cli

from rlx.app import launch
from rlx.core import InputError, cache
from rlx.engine.checkpoints import Checkpoints
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import same_weights, untimed_metrics

MATCH = f"env.id={PROBES}:Match-v0"


class Disk:
    """A tmpfs at ./disk, mounted in the namespace of a shell and reached through that shell's root."""

    def __init__(self, shell):
        self.shell = shell
        Path("mounted").mkdir()
        self.mount("size=1m")
        Path("disk").symlink_to(f"/proc/{shell.pid}/root{Path.cwd()}/mounted")

    def mount(self, options):
        with contextlib.suppress(BrokenPipeError):
            self.shell.stdin.write(f"mount -t tmpfs -o {options} tmpfs mounted; echo $?\n".encode())
        if self.shell.stdout.readline() != b"0\n":
            pytest.skip("this user cannot mount a tmpfs in a namespace")

    def leave(self, free):
        Path("disk/filler").write_bytes(b"x" * (shutil.disk_usage("disk").free - free))


@pytest.fixture
def disk():
    if not shutil.which("unshare"):
        pytest.skip("there is no unshare command")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh"], **pipes) as shell:
        yield Disk(shell)


def _pages(folder, *patterns):
    files = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
    return sum(-(-path.stat().st_size // 4096) for path in files)


def test_wherever_the_disk_fills_the_run_says_so_and_goes_on_once_there_is_room(disk):
    whole, resumed = train("dqn", MATCH), []
    first = _pages(whole.path, ".hydra/*", "code/**/*", "config.yaml", "summary.json")
    checkpoint = _pages(whole.path, "checkpoints/step-64/*")
    # Among the first files, in the first checkpoint, and in the second. The log and metrics take two pages.
    for pages in (first // 2, first + 2 + checkpoint // 2, first + 2 + checkpoint * 3 // 2):
        disk.leave(pages * 4096)
        arguments = small("dqn", MATCH, "run_dir=disk/run")
        output = cli("train", *arguments, code=1)
        assert re.search(r"Cannot write disk/run\S*: No space left on device. Free some space", output)
        assert "Traceback" not in output
        Path("disk/filler").unlink()
        run = RunFolder(Path("disk/run"))
        cli(*(["resume", run.path] if run.summary_file.exists() else ["train", *arguments]))
        assert same_weights(run, whole)
        assert untimed_metrics(run) == untimed_metrics(whole)
        resumed.append([each["step"] for each in run.summary()["resumes"]])
        shutil.rmtree(run.path)
    assert resumed[:2] == [[], [0]] and resumed[2][0] > 0


def test_a_read_only_run_is_evaluated_and_exported_elsewhere_and_nothing_else(disk):
    score = train("ppo", MATCH, "run_dir=disk/run").summary()["eval_return_mean"]
    disk.mount("remount,ro")
    assert json.loads(cli("eval", "disk/run", "--json"))["eval_return_mean"] == score
    cli("export", "disk/run", "-o", "here.onnx")
    assert "Cannot write disk/run/policy.onnx: Read-only" in cli("export", "disk/run", code=1)
    assert "Cannot write to disk/run: it is read-only" in cli("resume", "disk/run", "steps=96", code=2)
    assert "Cannot write to disk/new: Read-only" in cli("train", *small("ppo", "run_dir=disk/new"), code=2)


def test_a_full_cache_costs_only_time(disk, monkeypatch):
    monkeypatch.setenv("RLX_CACHE_DIR", "disk")
    disk.leave(4096)
    assert cache.fetch("big", ".bin", lambda path: path.write_bytes(b"x" * 9999)).read_bytes() == b"x" * 9999
    assert not list(cache.folder().glob("*.bin"))


def test_the_cache_drops_damaged_entries_and_the_least_recently_used(monkeypatch):
    monkeypatch.setenv("RLX_CACHE_DIR", "cache")
    monkeypatch.setattr(cache, "LIMIT_BYTES", 250)

    def fetch(name, size=100):
        return cache.fetch(name, ".bin", lambda path: path.write_bytes(os.urandom(size)))

    def names():
        return sorted(path.name[0] for path in cache.folder().glob("*.bin"))

    fetch("a").write_bytes(b"damaged")
    assert (len(fetch("a").read_bytes()), names()) == (100, ["a"])
    for age, name in enumerate("ab"):
        os.utime(fetch(name), (age, age))
    fetch("a")
    fetch("c")
    assert names() == ["a", "c"]
    assert (len(fetch("d", 999).read_bytes()), names()) == (999, ["d"])


def test_any_damage_to_a_checkpoint_gives_way_to_the_one_before():
    run = train("dqn", MATCH, "run_dir=run")
    checkpoints = Checkpoints(run.checkpoints)
    assert len({path.stat().st_mode for path in run.checkpoints.glob("*/*")}) == 1
    for file in sorted(checkpoints.find("last").path.iterdir()):
        content = file.read_bytes()
        for damaged in (b"", content[: len(content) // 2], bytes(len(content)), b'{"format": 2}', None):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            assert checkpoints.latest_state()[1]["position"]["step"] == 48
            assert checkpoints.find("last").step == (64 if file.stem == "state" else 48)
        file.write_bytes(content)


def test_a_run_whose_best_checkpoint_is_damaged_still_ends_with_a_policy():
    run = train("ppo", MATCH, "agent.lr=0", "eval.every=16", "run_dir=run")
    (Checkpoints(run.checkpoints).find("best").path / "weights.safetensors").write_bytes(b"")
    assert "weights.safetensors is damaged, so step 48 is used instead" in cli("eval", "run")
    assert "is damaged. Restore it" in cli("eval", "run", "--checkpoint", 64, code=2)
    cli("resume", "run", "steps=128", "eval.every=null")
    (run.checkpoints / "step-48" / "weights.safetensors").write_bytes(b"")
    cli("resume", "run", "steps=144")
    assert (run.summary()["status"], run.summary()["checkpoint"]) == ("finished", 144)


def test_a_folder_is_free_again_only_if_its_run_never_began():
    run = train("ppo", "run_dir=run")
    run.summary_file.unlink()
    for name in ("metrics.jsonl", "policy.onnx", "train.log"):
        (run.path / name).unlink()
    with pytest.raises(InputError, match="not an empty folder"):
        train("ppo", "run_dir=run")
    run.unborn.touch()
    write("run/notes.txt", "mine")
    with pytest.raises(InputError, match="not an empty folder"):
        train("ppo", "run_dir=run")
    Path("run/notes.txt").rename("run/.summary.json.1.partial")
    assert train("ppo", "run_dir=run", "steps=16").summary()["checkpoint"] == 16
    assert not list(run.path.glob(".*.partial"))


def test_a_torn_list_of_runs_loses_no_other_run():
    write("outputs/runs-elsewhere.jsonl", '"half a li')
    assert train("ppo", "run_dir=run", "steps=16").path == RunFolder.find("latest").path


def test_an_extension_of_a_run_that_a_callback_ended_survives_a_kill():
    run = train("ppo", MATCH, "callback=time_limit", "callback.time_limit.seconds=1e-9", "run_dir=run")
    longer = "callback.time_limit.seconds=1e9", "checkpoint.every=null", "eval.every=null"
    forked("resume", "run", *longer, code=-9, env={"RLX_PROBE_SIGNAL": "KILL:20"})
    cli("resume", "run")
    assert (run.summary()["steps"], run.summary()["stopped_by"]) == (64, None)


def test_a_second_process_is_refused_and_the_first_goes_on():
    arguments = small("ppo", MATCH, "run_dir=run")
    first = threading.Thread(
        target=forked, args=("train", *arguments), kwargs={"env": {"RLX_PROBE_SIGNAL": "STOP:40"}}
    )
    first.start()
    stopped = []
    while first.is_alive() and not stopped:
        time.sleep(0.05)
        stopped = [process for process in processes_here() if process.status() == psutil.STATUS_STOPPED]
    try:
        assert "Another process is training" in cli("resume", "run", code=2)
        assert "already exists" in cli("train", *arguments, code=2)
    finally:
        stopped[0].resume()
        first.join()
    assert same_weights(RunFolder.find("run"), train("ppo", MATCH))


def test_a_run_that_asked_for_a_gpu_and_a_compiler_goes_on_where_there_is_neither(monkeypatch):
    run = train("sac", "env.id=Pendulum-v1", "run_dir=there")
    run.write_config(run.config() | {"device": "cuda:99", "compile": True})
    run.update_summary(compiled=True, machine=run.summary()["machine"] | {"device": "cuda", "gpu": "A100"})
    moved = RunFolder(run.path.rename("here"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert (
        json.loads(cli("eval", "here", "--json"))["eval_return_mean"] == moved.summary()["eval_return_mean"]
    )
    cli("export", "here")
    assert "device=cuda:98 is not there" in cli("resume", "here", "steps=96", "device=cuda:98", code=2)
    assert "not bit for bit" in cli("resume", "here", "steps=96")
    changes = moved.summary()["resumes"][0]["changes"]
    assert (changes["device"], changes["compiled"]) == (["cuda", "cpu"], [True, False])
    assert (moved.config()["device"], moved.summary()["steps"]) == ("cuda:99", 96)
    assert not run.path.exists()


@pytest.mark.slow
def test_a_kill_while_mlflow_makes_its_database_is_mended_by_resume():
    run = train("ppo", "run_dir=run")
    run.write_config(run.config() | {"tracking": run.config()["tracking"] | {"enabled": True}})
    with subprocess.Popen(command("sync", "run")) as sync:
        while sync.poll() is None and all(
            path.stat().st_size < 150_000
            for pattern in ("*.db", ".*.new")
            for path in Path("outputs").glob(pattern)
        ):
            time.sleep(0.005)
        sync.kill()
    launch.resume("run", [])
    assert [record.info.status for record in all_runs(client())] == ["FINISHED"]
    assert not list(Path("outputs").glob(".*.new*"))


@pytest.mark.slow
def test_a_tracked_run_addresses_no_host():
    """In a network namespace of its own, with nothing in its environment that turns telemetry off."""
    tracing = shlex.split("unshare --map-root-user --net strace -f --seccomp-bpf -o calls -e trace=network")
    if not (shutil.which("unshare") and subprocess.run([*tracing, "true"]).returncode == 0):
        pytest.skip("this needs strace, and a network namespace")
    plain = {name: os.environ[name] for name in ("PATH", "RLX_CACHE_DIR", "RLX_DATA_DIR")}
    arguments = small("ppo", "tracking.enabled=true", "run_dir=run")
    subprocess.run(
        [*tracing, *command("train", *arguments)], env=plain | {"HOME": str(Path.cwd())}, check=True
    )
    assert RunFolder.find("run").summary()["mlflow_complete"]
    assert not re.findall(r"(?:connect|send\w+)\(.*AF_INET.*", Path("calls").read_text())
