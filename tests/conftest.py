import gc
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from hypothesis import settings

from rlx.core import registry
from rlx.io.tracking import QUIET_MLFLOW

settings.register_profile("rlx", deadline=None, derandomize=True, database=None, max_examples=60)
settings.load_profile("rlx")
os.environ.update(QUIET_MLFLOW, PYTHONPATH=str(Path(__file__).parent / "support"))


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


@pytest.fixture(scope="session", autouse=True)
def _one_composition():
    """Hydra composes a config once more only to read its mode, which is a third of a tiny run's time."""
    get_mode = Hydra.get_mode

    def given_mode(self, config_name, overrides):
        return RunMode.RUN if "hydra.mode=RUN" in str(overrides) else get_mode(self, config_name, overrides)

    with mock.patch.object(Hydra, "get_mode", given_mode):
        yield


def pytest_collection_finish():
    gc.freeze()  # Or else every full collection walks all that the test files have imported.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # MLflow sets it when an earlier test logs a model.
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")
