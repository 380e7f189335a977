"""The Policy and what agent and network plugins are built from."""

from rlx.nn.actions import needs_bounded_box, needs_discrete
from rlx.nn.activations import activation
from rlx.nn.agent import Agent, Loss, Objective, Task
from rlx.nn.batch import Batch, Rollout
from rlx.nn.critics import Critics
from rlx.nn.heads import Choices, Deterministic, EpsilonGreedy, Head, Squashed, Stochastic
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Feature, Features, Tensors
from rlx.nn.layers import ConvEncoder, Dropout, Flatten, dense, initialised, linear
from rlx.nn.network import Network
from rlx.nn.policy import Policy
from rlx.nn.recurrent import Recurrent
from rlx.nn.self_taught import Blueprint, Lesson, SelfTaught
from rlx.nn.state_dependent import StateDependent
from rlx.nn.tensor_env import Running, TensorEnv, Transition, World

__all__ = [
    "Agent",
    "Batch",
    "Blueprint",
    "Choices",
    "ConvEncoder",
    "Critics",
    "Deterministic",
    "Dropout",
    "EpsilonGreedy",
    "Feature",
    "Features",
    "Flatten",
    "Head",
    "Hyper",
    "Lesson",
    "Loss",
    "Network",
    "Objective",
    "Policy",
    "Recurrent",
    "Rollout",
    "Running",
    "SelfTaught",
    "Squashed",
    "StateDependent",
    "Stochastic",
    "Task",
    "TensorEnv",
    "Tensors",
    "Transition",
    "World",
    "activation",
    "dense",
    "initialised",
    "linear",
    "needs_bounded_box",
    "needs_discrete",
]
