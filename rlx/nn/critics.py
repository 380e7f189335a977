"""Action values of continuous actions."""

from torch import Tensor, nn

from rlx.nn.agent import Task
from rlx.nn.inputs import Tensors
from rlx.nn.layers import linear


class Critics(nn.Module):
    """`count` networks over an observation and an action, each giving `[batch]`."""

    def __init__(self, task: Task, count: int = 2) -> None:
        super().__init__()
        networks = [task.network(action=sum(leaf.size for leaf in task.actions)) for _ in range(count)]
        self.twins = nn.ModuleList(nn.Sequential(network, linear(network.width, 1)) for network in networks)

    def forward(self, obs: Tensors, action: Tensor) -> list[Tensor]:
        return [critic(obs | {"action": action})[:, 0] for critic in self.twins]
