"""Batches of sequences, which recurrent networks learn through."""

import numpy as np

from rlx.core import Arrays, InputError, MemorySpec

# Compiling takes longer with every step of a sequence.
_AUTO_LENGTH = 8
_FLAGS = ("carry", "next_carry")


def sequence_length(wanted: str | int, spec: MemorySpec) -> int:
    if isinstance(wanted, str):
        longest = _AUTO_LENGTH if any(name.startswith("state.") for name in spec.chunk) else 1
        return max(length for length in range(1, longest + 1) if spec.batch_size % length == 0)
    if spec.batch_size % wanted:
        raise InputError(
            f"memory.sequence={wanted} does not divide the batch of {spec.batch_size} rows. "
            "Change it, or agent.batch_size."
        )
    return wanted


def carried(numbers: np.ndarray, ended: np.ndarray, envs: int) -> np.ndarray:
    """Which transitions, `[..., time, sequence]`, follow from the one before within an episode."""
    carry = np.zeros(numbers.shape, bool)
    carry[..., 1:, :] = (np.diff(numbers, axis=-2) == envs) & ~ended[..., :-1, :]
    return carry


def as_batches(drawn: Arrays) -> list[Arrays]:
    """Fields of `[batch number, time, sequence, ...]` as batches."""
    count = len(drawn["reward"])
    flat = {name: v if name in _FLAGS else v.reshape(count, -1, *v.shape[3:]) for name, v in drawn.items()}
    return [{name: values[index] for name, values in flat.items()} for index in range(count)]
