"""Envs that show how a sweep treats its jobs."""

import json
import os
import signal
import time
from pathlib import Path

import gymnasium as gym

from rlx.testing.probes import Constant


class Witness(Constant):
    """Waits at its 40th step and notes where it ran. While the file `broken` exists, it has a fault there."""

    def __init__(self, name="", seconds=0.0):
        super().__init__()
        self.name, self.seconds, self.steps = name, seconds, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 40:
            if Path("broken").exists():
                self.fail()
            import torch

            seen = {"name": self.name, "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"), "start": time.time()}
            time.sleep(self.seconds)
            with Path("witness.jsonl").open("a") as file:
                print(json.dumps(seen | {"end": time.time(), "threads": torch.get_num_threads()}), file=file)
        return super().step(action)

    def fail(self):
        if self.name == "raises":
            raise ZeroDivisionError("the tank is empty")
        if self.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.name == "hangs":
            time.sleep(600)


class Paid(Constant):
    """Pays `pay` at every step, and `luck` more in the run whose seed is 0."""

    def __init__(self, pay=0.0, luck=0.0, seed=None, seconds=0.0):
        super().__init__()
        self.pay, self.seconds = pay + luck * (seed == 0), seconds

    def step(self, action):
        time.sleep(self.seconds)
        obs, _, *rest = super().step(action)
        return obs, self.pay, *rest


gym.register("Witness-v0", Witness, max_episode_steps=5)
gym.register("Paid-v0", Paid, max_episode_steps=5)
gym.register(
    "Lucky-v0",
    lambda kind, seed: Paid(
        **{"steady": {"pay": 2}, "lucky": {"pay": 1, "luck": 9}, "poor": {}}[kind], seed=seed
    ),
    max_episode_steps=5,
)
