"""The parts of the Ray launcher that need no Ray. tests/test_cluster.py runs the whole."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import small, train, write
from hypothesis import given
from hypothesis import strategies as st

from rlx.app.compose import compose, run_hydra
from rlx.app.plan import check
from rlx.app.sweep import transfer
from rlx.app.sweep.inputs import Inputs, differing, listed_files
from rlx.app.sweep.ray_slots import Appetite, room
from rlx.app.sweep.transfer import Receiver, Sender, files_under
from rlx.core import InputError
from rlx.io import own_code


def listing(root):
    return {path.relative_to(root).as_posix(): path for path in files_under(Path(root))}


def contents(root):
    return {name: path.read_bytes() for name, path in listing(root).items()}


def config(*overrides):
    return check(compose(small("ppo", *overrides)).config, quick=True).as_dict()


@pytest.fixture
def ends(monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_BYTES", 7)
    Path("copy").mkdir()
    return Sender(), Receiver(Path("copy"), Path("staging"))


def bring(sender, receiver):
    batches = list(sender.snapshot(lambda: listing("run")))
    for batch in batches:
        receiver.take(batch)
    return sum(len(piece.content) for batch in batches for piece in batch.pieces)


CHANGES = st.tuples(
    st.sampled_from(["append", "cut", "replace", "remove"]),
    st.sampled_from(["metrics.jsonl", "policy", "checkpoints/a/state", "checkpoints/a/weights"]),
    st.binary(max_size=12),
)


def test_a_copy_follows_any_changes(monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_BYTES", 7)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)

    @given(st.lists(st.lists(CHANGES, max_size=4), max_size=4))
    def check_rounds(rounds):
        for folder in ("run", "copy"):
            shutil.rmtree(folder, ignore_errors=True)
            Path(folder).mkdir()
        sender, receiver, clock = Sender(), Receiver(Path("copy"), Path("staging")), 0
        for changes in rounds:
            for how, name, content in changes:
                path = Path("run", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                old = path.read_bytes() if path.exists() else b""
                path.write_bytes({"append": old, "cut": old[:3]}.get(how, b"") + content)
                os.utime(path, (0, clock := clock + 1))
                if how == "remove":
                    path.unlink()
            bring(sender, receiver)
            assert contents("copy") == contents("run")

    check_rounds()


def test_only_what_is_new_travels(ends):
    write("run/metrics.jsonl", "a" * 1000)
    write("run/checkpoints/a/state", "b" * 20)
    write("run/checkpoints/.partial/state", "half")
    assert bring(*ends) == 1020
    write("run/metrics.jsonl", "a" * 1000 + "row")
    assert [bring(*ends), bring(*ends)] == [3, 0]


def test_a_checkpoint_is_replaced_only_once_the_next_has_arrived_whole(ends):
    sender, receiver = ends
    write("run/checkpoints/a/state", "first")
    bring(*ends)
    shutil.rmtree("run/checkpoints/a")
    write("run/checkpoints/b/state", "the second one")
    write("run/checkpoints/b/weights", "and its weights")
    for batch in sender.snapshot(lambda: listing("run")):
        assert contents("copy") == {"checkpoints/a/state": b"first"}
        shutil.rmtree("run/checkpoints/b", ignore_errors=True)  # The job goes on meanwhile.
        receiver.take(batch)
    assert contents("copy/checkpoints") == {"b/state": b"the second one", "b/weights": b"and its weights"}
    assert not Path("copy/checkpoints/a").exists()


@pytest.mark.parametrize(
    ("cpus", "gpus", "jobs"), [(1, 0, 11), (1, 1, 3), (1, 0.25, 9), (1, 0.4, 5), (1, 2, 1), (0.1, 0.1, 30)]
)
def test_the_room_for_jobs_is_counted_node_by_node(cpus, gpus, jobs):
    assert room([{"CPU": 8, "GPU": 2}, {"CPU": 1, "GPU": 1}, {"CPU": 2}], cpus, gpus) == jobs


def test_a_job_with_actors_on_the_cluster_leaves_room_for_them():
    configs = [config("source=ray", "source.actors=3", *more) for more in ([], ["source.address=auto"])]
    assert [Appetite.of([each], True) for each in configs] == [Appetite(1, 0), Appetite(1, 3)]


def test_a_job_is_sent_what_it_reads_and_no_more(tmp_path_factory, monkeypatch):
    store = tmp_path_factory.mktemp("store")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(store))
    for name in (store / "a/b-v0/data/metadata.json", "maps/a.txt", "maps/b.txt", "extra/c", ".env"):
        write(name, "1")
    train("ppo", "run_dir=start", "steps=16")
    job = config("init_from=start", "dataset=a/b-v0", "env.kwargs.map=maps/a.txt", "env.kwargs.root=maps")
    inputs = Inputs([job], [], listed_files(["extra"]))
    assert sorted(inputs.sent(job)) == [
        ".minari/a/b-v0/data/metadata.json",
        "extra/c",
        "maps/a.txt",
        "start/checkpoints/step-16/checkpoint.json",
        "start/checkpoints/step-16/weights.safetensors",
        "start/config.yaml",
        "start/summary.json",
    ]
    assert not inputs.expected

    job = config(f"dataset={store}/a/b-v0")
    inputs = Inputs([job], [], [])
    assert not inputs.sent(job)
    assert not differing(inputs.expected)
    write(store / "a/b-v0/data/metadata.json", "2")
    assert differing(inputs.expected) == [f"{store}/a/b-v0/data/metadata.json"]


def test_a_node_trusts_only_what_this_user_has_run():
    write("code/known.py", "known = 1")
    write("code/strange.py", "strange = 1")
    own_code.trust(b"known = 1")
    job = config()
    assert Inputs([job], [], listed_files(["code"])).trusted(job, []) == [own_code.file_hash("code/known.py")]


@pytest.mark.parametrize(("name", "message"), [(".", "whole working directory"), ("nope", "does not exist")])
def test_listed_files_are_checked(name, message):
    with pytest.raises(InputError, match=message):
        list(listed_files([name]))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("gpus_per_job=1.5", "whole number"),
        ("cpus_per_job=0", "greater than"),
        ("retries=-1", "greater than"),
    ],
)
def test_a_wrong_setting_is_refused_before_ray_starts(setting, message):
    with pytest.raises(InputError, match=message):
        run_hydra(["hydra/launcher=ray", f"hydra.launcher.{setting}"], print, flags=["--multirun"])
