"""Pendulum-v1's own reward: upright, still, and with little torque."""

import torch


def get_reward(data):
    angle, speed = torch.acos(data["states"][:, 0]), data["states"][:, 2]
    return -(angle**2 + 0.1 * speed**2 + 0.001 * data["action"][:, 0] ** 2)
