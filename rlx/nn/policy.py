"""The one module from raw observation to env-ready action."""

from torch import Tensor, nn

from rlx.nn.heads import Head
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Inputs, Tensors
from rlx.ops.noise import Noise


class Policy(nn.Module):
    """Collection, evaluation and ONNX export all run this module."""

    def __init__(self, inputs: Inputs, actor: nn.Module, head: Head, hp: Hyper) -> None:
        super().__init__()
        self.inputs = inputs
        self.actor = actor
        self.head = head
        self.hp = hp

    def scores(self, obs: Tensors) -> Tensor:
        """The actor's outputs for raw observations."""
        return self.actor(self.inputs(obs))

    def forward(self, obs: Tensors, noise: Noise | None = None) -> tuple[Tensors, Tensors]:
        """The env's action leaves, and the fields that a memory keeps. No noise means greedy."""
        scores = self.scores(obs)
        kept = (
            {"action": self.head.greedy(scores)}
            if noise is None
            else self.head.explore(scores, noise, self.hp)
        )
        return self.head.to_env(kept["action"]), kept
