"""Asking a goal env what a step would have been worth with another goal."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rlx.core import Arrays, RunError, describe

GOALS = ("obs.achieved_goal", "obs.desired_goal")


def _ask(method: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """One answer for each row. A method written for one goal may take a batch and be silently wrong."""

    def alone(rows: Any) -> np.ndarray:
        return np.array([np.asarray(method(achieved[row], desired[row], {})).item() for row in rows], float)

    count = len(achieved)
    # With as many rows as a goal has elements, a wrong answer could have the right shape.
    if count not in achieved.shape[1:]:
        with contextlib.suppress(Exception):
            answers = np.asarray(method(achieved, desired, np.full(count, {})), float).reshape(count)
            checked = list({0, count - 1, int(answers.argmin()), int(answers.argmax())})
            if np.allclose(answers[checked], alone(checked)):
                return answers
    return alone(range(count))


def judge(env: gym.Env, obs: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
    goals = [obs[name] for name in GOALS]
    try:
        reward = _ask(env.get_wrapper_attr("compute_reward"), *goals).astype(np.float32)
        if not env.has_wrapper_attr("compute_terminated"):
            return reward, None
        return reward, _ask(env.get_wrapper_attr("compute_terminated"), *goals).astype(bool)
    except Exception as error:
        raise RunError(
            f"The env could not judge a new goal from the goals alone, with an empty info: {describe(error)}"
        ) from error
