"""Choosing how a run's steps execute. The choice is made once, from the config and the machine."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from rlx.core.errors import InputError, describe
from rlx.engine import native
from rlx.engine.step import Step

log = logging.getLogger(__name__)


def check_compiler(wanted: Literal["auto"] | bool, device: str) -> None:
    if wanted is True and device == "cpu" and native.find_compiler() is None:
        raise InputError("compile=true needs a C++ compiler. Install g++ or clang++, or set compile=false.")


def _compile_all(
    steps: Sequence[Step], phase: Callable[[str], None], most_threads: int
) -> list[tuple[Step, Exception]]:
    """Each step is begun while the C++ compiler works on the one before. Gives any that failed."""
    waiting = list(steps)
    failures: list[tuple[Step, Exception]] = []

    def go_on() -> None:
        while waiting and not failures:
            step = waiting.pop(0)
            try:
                if step.device.type == "cuda":
                    step.capture_cuda_graph()
                else:
                    notice = f"Compiling the {step.name} step (once for each architecture)"
                    native.load(step, partial(phase, notice), most_threads, go_on)
            except Exception as error:
                failures.append((step, error))

    go_on()
    return failures


def accelerate(
    steps: Sequence[Step], wanted: Literal["auto"] | bool, phase: Callable[[str], None], most_threads: int = 1
) -> bool:
    """Make each step native code or a CUDA graph. Gives whether that was done.

    Native code may take `most_threads`, if that is more than torch has now.
    """
    if not steps:
        log.info("This agent does its own updates, so it runs eagerly.")
        return False
    if wanted is False:
        log.info("Running eagerly; compile=true is faster.")
        return False
    if steps[0].device.type == "cpu" and native.find_compiler() is None:
        log.warning("No C++ compiler was found, so this runs eagerly. Install g++ or clang++ for full speed.")
        return False
    if not (failures := _compile_all(steps, phase, most_threads)):
        return True
    step, error = failures[0]
    log.debug("The compiler's error:", exc_info=error)
    reason = f"The {step.name} step cannot be compiled: {describe(error).splitlines()[0]}"
    if wanted is True:
        raise InputError(f"{reason}. Mend that, or set compile=false.") from error
    log.warning("%s. Running eagerly.", reason)
    for each in steps:
        each.use_eager()
    return False
