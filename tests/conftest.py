import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from rlx.core import registry
from rlx.io.tracking import QUIET_MLFLOW

settings.register_profile("rlx", deadline=None, derandomize=True, database=None, max_examples=60)
settings.load_profile("rlx")
os.environ.update(QUIET_MLFLOW, PYTHONPATH=str(Path(__file__).parent / "support"))
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_trust_list(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.setdefault("RLX_CACHE_DIR", str(shared / "cache"))
    os.environ["RLX_DATA_DIR"] = str(shared / "data")


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry, "_folders", [])


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")
