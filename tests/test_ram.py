"""The guards on memory go by a container's limit."""

import multiprocessing
from pathlib import Path

import psutil
import pytest
from helpers import write
from rlx.plugins.envs import workers
from rlx.plugins.envs.making import GymnasiumConfig

from rlx.core import InputError, ram, usable_ram
from rlx.testing.contract import built


@pytest.fixture
def confine(monkeypatch):
    monkeypatch.setattr(ram, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(ram, "_GROUPS", Path("groups"))

    def confine(own, limits):
        write("own", own)
        for name, limit in limits.items():
            write(f"groups/{name}", f"{limit}\n")

    return confine


@pytest.mark.parametrize(
    ("own", "limits", "wanted"),
    [
        ("0::/\n", {"memory.max": 5000}, 5000),
        (
            "0::/job/step\n",
            {"job/memory.max": 7000, "job/step/memory.max": "max", "other/memory.max": 1},
            7000,
        ),
        ("5:cpu:/\n4:memory:/docker/a:b\n0::/\n", {"memory/memory.limit_in_bytes": 9000}, 9000),
        ("4:memory:/\n", {"memory/memory.limit_in_bytes": 2**63 - 4096}, psutil.virtual_memory().total),
    ],
)
def test_the_tightest_limit_counts(confine, own, limits, wanted):
    assert usable_ram() == psutil.virtual_memory().total
    confine(own, limits)
    assert usable_ram() == wanted


def test_workers_are_weighed_before_the_rest_start(confine, monkeypatch):
    monkeypatch.setattr(workers, "_FIRST_WORKERS", 1)
    config = GymnasiumConfig(id="CartPole-v1", workers=2)
    roomy = workers.Workers(config, 3)
    try:
        assert roomy.reset([1, 2, 3])["obs"].shape == (3, 4)
    finally:
        roomy.close()
    confine("0::/\n", {"memory.max": 10**7})
    with pytest.raises(InputError, match=r"env\.workers=2 does not fit"):
        workers.Workers(config, 3)
    assert not multiprocessing.active_children()


def test_local_actors_must_fit(confine):
    confine("0::/\n", {"memory.max": 10**9})
    with (
        pytest.raises(InputError, match=r"source\.actors=8 does not fit"),
        built("source=ray", "source.actors=8"),
    ):
        pass
