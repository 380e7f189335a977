"""The Policy and what agent and network plugins are built from."""

from rlx.nn.agent import Agent, Batch, Loss, Objective, Task
from rlx.nn.heads import EpsilonGreedy, Head, Squashed, Stochastic
from rlx.nn.inputs import Feature, Features, Tensors
from rlx.nn.layers import ConvEncoder, Flatten, dense, linear
from rlx.nn.network import Network
from rlx.nn.policy import Policy
from rlx.nn.self_taught import Blueprint, Lesson, SelfTaught

__all__ = [
    "Agent",
    "Batch",
    "Blueprint",
    "ConvEncoder",
    "EpsilonGreedy",
    "Feature",
    "Features",
    "Flatten",
    "Head",
    "Lesson",
    "Loss",
    "Network",
    "Objective",
    "Policy",
    "SelfTaught",
    "Squashed",
    "Stochastic",
    "Task",
    "Tensors",
    "dense",
    "linear",
]
