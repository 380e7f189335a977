"""The Policy and what agent and network plugins are built from."""

from rlx.nn.agent import Agent, Batch, Loss, Objective, Task
from rlx.nn.heads import EpsilonGreedy, Head, Squashed, Stochastic
from rlx.nn.inputs import Feature, Features, Tensors
from rlx.nn.layers import ConvEncoder, Flatten, dense, linear
from rlx.nn.network import Network
from rlx.nn.policy import Policy

__all__ = [
    "Agent",
    "Batch",
    "ConvEncoder",
    "EpsilonGreedy",
    "Feature",
    "Features",
    "Flatten",
    "Head",
    "Loss",
    "Network",
    "Objective",
    "Policy",
    "Squashed",
    "Stochastic",
    "Task",
    "Tensors",
    "dense",
    "linear",
]
