"""Leaving the caller's process as it was found."""

import contextlib
import logging
from collections.abc import Iterator

import torch
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

from rlx.app import config_files
from rlx.core.state import GlobalRandom


def _loggers() -> list[logging.Logger]:
    return [each for each in logging.root.manager.loggerDict.values() if isinstance(each, logging.Logger)]


def _set_levels(levels: dict[logging.Logger, int]) -> None:
    for logger, level in levels.items():
        if logger.level != level:  # Each change visits every logger.
            logger.setLevel(level)


@contextlib.contextmanager
def _kept(owner: object, *names: str) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Put back the shared generators, and what a run changes of torch, logging and Hydra.

    Signal handlers, the thread count and deterministic mode are put back by the code that sets them.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(GlobalRandom.load_state_dict, GlobalRandom.state_dict())
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        stack.enter_context(torch.random.fork_rng(gpus))
        if gpus:
            stack.callback(torch.cuda.set_device, torch.cuda.current_device())
        # Torch has no getter for this.
        stack.callback(torch.set_flush_denormal, not (torch.tensor(1e-30) * 1e-10).item())
        stack.enter_context(_kept(torch.utils.deterministic, "fill_uninitialized_memory"))
        # The caller may be inside torch.no_grad(), or use doubles.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.callback(_set_levels, {logger: logger.level for logger in _loggers()})
        stack.enter_context(_kept(logging.getLogger("rlx"), "propagate"))
        # The caller may be a Hydra program too.
        stack.enter_context(_kept(HydraConfig.instance(), "cfg"))
        outer = GlobalHydra.instance().hydra
        stack.callback(lambda: setattr(GlobalHydra.instance(), "hydra", outer))
        GlobalHydra.instance().clear()
        stack.callback(config_files.forget)
        yield
