"""The one module from raw observation to env-ready action."""

import numpy as np
from torch import Tensor, nn

from rlx.core.spaces import Arrays
from rlx.nn.exploration import Explorer
from rlx.nn.heads import Head
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Inputs, Tensors
from rlx.nn.recurrent import state_widths
from rlx.ops.noise import Noise


class Policy(nn.Module):
    """Collection, evaluation and ONNX export all run this module."""

    def __init__(
        self, inputs: Inputs, actor: nn.Module, head: Head, hp: Hyper, explorer: Explorer | None = None
    ) -> None:
        super().__init__()
        self.inputs = inputs
        self.actor = actor
        self.head = head
        self.hp = hp
        self.explorer = explorer or Explorer()
        self.state = state_widths(actor)

    def first_state(self, batch: int, exploring: bool = False) -> Arrays:
        """What to give beside the observation when episodes start. A feed-forward policy needs nothing."""
        shapes = {name: (width,) for name, width in self.state.items()}
        more = self.explorer.state if exploring else {}
        return {name: np.zeros((batch, *shape), np.float32) for name, shape in (shapes | more).items()}

    def scores(self, features: Tensors) -> Tensor:
        """The actor's outputs, with the env's action mask applied."""
        return self.head.masked(self.actor(features), features)

    def forward(self, obs: Tensors, noise: Noise | None = None) -> tuple[Tensors, Tensors]:
        """The env's action leaves, and the fields to keep. No noise means greedy.

        `obs` holds the state too, and the fields hold the next one, with `next_` in front.
        """
        features = self.inputs(obs)
        if noise is None:
            kept = {"action": self.head.greedy(self.scores(features))}
        else:
            scores = self.head.masked(self.explorer.scores(self.actor, features), features)
            kept = self.explorer(self.head, scores, obs, noise, self.hp)
        kept |= {f"next_{name}": features[f"next_{name}"] for name in self.state}
        return self.head.to_env(kept["action"]), kept
