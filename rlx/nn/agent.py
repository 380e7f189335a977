"""What an agent plugin provides: a config, its modules and its losses."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from rlx.core.agent_config import AgentConfig
from rlx.core.spaces import Layout
from rlx.nn.batch import Batch, Rollout
from rlx.nn.exploration import make_explorer
from rlx.nn.heads import Head
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Feature, Features, Inputs, Tensors
from rlx.nn.network import Network
from rlx.nn.policy import Policy
from rlx.nn.recurrent import Recurrent, recurrent_layers
from rlx.ops.noise import Noise

M = TypeVar("M", bound=nn.Module)


Loss = tuple[Tensor, Tensors]
"""The scalar to minimise, and scalars to log as `loss/<name>`. Beside them, `errors` may give each row's
error, for a memory that draws by priority."""


@dataclass(frozen=True)
class Objective:
    """A loss and what it trains. Each objective has an optimiser of its own."""

    loss: Callable[[Batch, Noise], Loss]
    trains: Sequence[nn.Module | nn.Parameter]
    every: int = 1
    """It is stepped once in so many updates. Soft targets move after the rarest objective."""


@dataclass(frozen=True)
class Task:
    """What an agent is built for."""

    inputs: Inputs
    actions: Layout
    make_network: Callable[[Features], Network]
    recurrent: list[Recurrent] = field(default_factory=list)

    def network(self, **vectors: int) -> Network:
        """A new network over the observation and, as in `action=3`, more vectors of the given widths."""
        more = {name: Feature("vector", (width,)) for name, width in vectors.items()}
        network = self.make_network(self.inputs.features | more)
        for layer in recurrent_layers(network):
            layer.number = len(self.recurrent)
            self.recurrent.append(layer)
            self.inputs.passed += layer.names
        return network


class Agent(nn.Module):
    """Losses read float settings from `self.hp`, as tensors, and all others from `self.config`.

    Parameters and buffers are checkpointed; keep any other state in a buffer.
    """

    kind: ClassVar[str] = "agent"
    Config: ClassVar[type[AgentConfig]]
    exempt: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """Why some of the contract cannot apply: `learns`, `compiles`, `resumes_exactly`, `repeats`."""

    policy: Policy
    libraries: Sequence[str] = ()
    """Installed packages that its results depend on. A run records their versions."""

    def __init__(self, config: AgentConfig, task: Task) -> None:
        super().__init__()
        self.config: Any = config
        self.task = task
        self.hp = Hyper(config)
        self.targets: list[tuple[nn.Module, nn.Module]] = []

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        """Why the agent cannot serve this action space, if it cannot."""
        return None

    def make_policy(self, actor: nn.Module, head: Head) -> Policy:
        """The policy whose `actor` maps features to the `head.width` numbers that the head needs."""
        return Policy(self.task.inputs, actor, head, self.hp, make_explorer(self.config, actor, head))

    def make_target(self, online: M) -> M:
        """A copy of `online` that the Learner moves towards it, as `tau` and `target_every` say."""
        target = copy.deepcopy(online).requires_grad_(False)
        self.targets.append((online, target))
        return target

    def prepare(self, rollout: Rollout) -> Tensors:
        """More fields to store with a new rollout, `[time, env, ...]`, such as advantages."""
        return {}

    def objectives(self) -> list[Objective]:
        """The steps of one update, in order."""
        raise NotImplementedError
