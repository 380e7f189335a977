"""What goes into an ONNX file."""

from torch import Tensor, nn

from rlx.nn.inputs import Tensors
from rlx.nn.policy import Policy

SCORES = "rlx_scores"


class Shipped(nn.Module):
    """From named tensors to named tensors, each with a batch axis."""

    repeatable = True

    def forward(self, given: Tensors, scores: Tensor | None = None) -> Tensors:
        """One that chooses among actions also gives its `SCORES`, and can be told to choose by others.

        The export is then checked in two halves, so that a near tie is not taken for a fault.
        """
        raise NotImplementedError


class ShippedPolicy(Shipped):
    """The greedy policy."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.repeatable = policy.head.repeatable

    def forward(self, given: Tensors, scores: Tensor | None = None) -> Tensors:
        features, head = self.policy.inputs(given), self.policy.head
        own = self.policy.actor(features)
        actions = head.to_env(head.greedy(head.masked(own if scores is None else scores, features)))
        return (
            actions | {f"next_{name}": features[f"next_{name}"] for name in self.policy.state} | {SCORES: own}
        )
