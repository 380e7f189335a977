"""A network maps named features to `[batch, width]`. The agent puts its own output layer on top."""

from torch import Tensor, nn

from rlx.core import Count, Settings, register, settings
from rlx.nn import Features, Flatten, Network, Tensors


@settings
class TemplateNameNetworkConfig(Settings):
    hidden: tuple[Count, ...]


@register("template_name")
class TemplateNameNetwork(Network):
    """Gated dense layers over all inputs, flattened."""

    Config = TemplateNameNetworkConfig

    def __init__(self, config: TemplateNameNetworkConfig, features: Features) -> None:
        super().__init__(config, features)
        self.flatten = Flatten(features)
        self.layers = nn.ModuleList()
        self.width = self.flatten.width
        for width in config.hidden:
            self.layers.append(nn.Linear(self.width, 2 * width))
            self.width = width

    def forward(self, inputs: Tensors) -> Tensor:
        hidden = self.flatten(inputs)
        for layer in self.layers:
            values, gates = layer(hidden).chunk(2, dim=-1)
            hidden = values.tanh() * gates.sigmoid()
        return hidden
