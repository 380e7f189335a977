"""Two classic control tasks as Worlds. They follow Gymnasium's step for step, in doubles as it does."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from rlx.nn import Tensors, Transition, World
from rlx.ops import Noise


def _spread(noise: Noise, batch: int, **reaches: float) -> Tensors:
    """Numbers that are uniform within their reach of zero."""
    return {name: reach * (2 * noise.uniform(batch).double() - 1) for name, reach in reaches.items()}


class CartPole(World):
    """Barto, Sutton and Anderson 1983, by Euler's method."""

    EDGE, TILT = 2.4, math.radians(12)
    GRAVITY, PUSH, SECONDS = 9.8, 10.0, 0.02
    POLE_MASS, MASS, HALF_POLE = 0.1, 1.1, 0.5

    _high = np.array([2 * EDGE, np.inf, 2 * TILT, np.inf], np.float32)
    observation_space = Box(-_high, _high)
    action_space = Discrete(2)
    time_limit = 500

    def begin(self, batch: int, noise: Noise) -> Tensors:
        return _spread(noise, batch, place=0.05, speed=0.05, angle=0.05, spin=0.05)

    def observe(self, state: Tensors) -> Tensors:
        return {"obs": torch.stack([state[name] for name in ("place", "speed", "angle", "spin")], 1)}

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        sin, cos = state["angle"].sin(), state["angle"].cos()
        lever = self.POLE_MASS * self.HALF_POLE / self.MASS
        pushed = self.PUSH / self.MASS * (2 * actions["action"].double() - 1)
        pushed = pushed + lever * state["spin"].square() * sin
        turning = (self.GRAVITY * sin - cos * pushed) / (self.HALF_POLE * 4 / 3 - lever * cos.square())
        rates = {
            "place": state["speed"],
            "speed": pushed - lever * turning * cos,
            "angle": state["spin"],
            "spin": turning,
        }
        after = {name: state[name] + self.SECONDS * rate for name, rate in rates.items()}
        fallen = (after["place"].abs() > self.EDGE) | (after["angle"].abs() > self.TILT)
        return Transition(after, torch.ones_like(sin), fallen)


class Pendulum(World):
    """A rod of unit mass and length to swing up. Its angle is zero at the top."""

    MOST_SPIN, MOST_TORQUE, SECONDS = 8.0, 2.0, 0.05

    _high = np.array([1, 1, MOST_SPIN], np.float32)
    observation_space = Box(-_high, _high)
    action_space = Box(-MOST_TORQUE, MOST_TORQUE, (1,))
    time_limit = 200

    def __init__(self, g: float = 10.0) -> None:
        super().__init__()
        self.gravity = g

    def begin(self, batch: int, noise: Noise) -> Tensors:
        return _spread(noise, batch, angle=math.pi, spin=1.0)

    def observe(self, state: Tensors) -> Tensors:
        return {"obs": torch.stack([state["angle"].cos(), state["angle"].sin(), state["spin"]], 1)}

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        angle, spin = state["angle"], state["spin"]
        torque = actions["action"][:, 0].double().clamp(-self.MOST_TORQUE, self.MOST_TORQUE)
        from_top = (angle + math.pi) % math.tau - math.pi
        cost = from_top.square() + 0.1 * spin.square() + 0.001 * torque.square()
        spin = spin + self.SECONDS * (1.5 * self.gravity * angle.sin() + 3 * torque)
        spin = spin.clamp(-self.MOST_SPIN, self.MOST_SPIN)
        after = {"angle": angle + self.SECONDS * spin, "spin": spin}
        return Transition(after, -cost, torch.zeros_like(cost, dtype=torch.bool))


WORLDS: dict[str, type[World]] = {"CartPole-v1": CartPole, "Pendulum-v1": Pendulum}
