"""A multilayer perceptron."""

from torch import Tensor

from rlx.core import DenseConfig, register
from rlx.nn import Features, Flatten, Network, Tensors, dense


@register("mlp")
class MLP(Network):
    """Dense layers over all inputs, flattened."""

    Config = DenseConfig

    def __init__(self, config: DenseConfig, features: Features) -> None:
        super().__init__(config, features)
        self.flatten = Flatten(features)
        self.layers, self.width = dense(config, self.flatten.width)

    def forward(self, inputs: Tensors) -> Tensor:
        return self.layers(self.flatten(inputs))
