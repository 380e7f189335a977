"""Networks that encode each observation leaf in its own way, then join them in dense layers."""

from typing import Annotated, Literal

import torch
from rlx.plugins.networks.blocks import Table
from torch import Tensor, nn

from rlx.core import ConvConfig, Count, InputError, Range, Width, register, settings
from rlx.nn import ConvEncoder, Feature, Features, Flatten, Network, Recurrent, Tensors, dense


@settings
class AutoConfig(ConvConfig):
    embed_above: Count
    embedding_width: Annotated[int, Range(ge=1, le=4096)]
    recurrent: Literal["gru", "lstm"] | None = None
    recurrent_width: Width = 64


class Embedding(Table):
    def __init__(self, name: str, feature: Feature, width: int) -> None:
        super().__init__(feature.choices, width)
        self.name = name
        self.width = width * len(feature.choices)

    def forward(self, inputs: Tensors) -> Tensor:
        return super().forward(inputs[self.name]).flatten(1)


class Encoders(Network):
    def __init__(self, config: ConvConfig, features: Features) -> None:
        super().__init__(config, features)
        chosen = {name: self.encoder(config, name, feature) for name, feature in features.items()}
        encoders: list[ConvEncoder | Embedding | Flatten] = [own for own in chosen.values() if own]
        if rest := {name: features[name] for name, own in chosen.items() if own is None}:
            encoders.append(Flatten(rest))
        self.encoders = nn.ModuleList(encoders)
        width, self.recurrent = sum(encoder.width for encoder in encoders), None
        if isinstance(config, AutoConfig) and config.recurrent:
            self.recurrent = Recurrent(config.recurrent, width, config.recurrent_width)
            width = config.recurrent_width
        self.layers, self.width = dense(config, width)

    def encoder(self, config: ConvConfig, name: str, feature: Feature) -> ConvEncoder | Embedding | None:
        """The leaf's own encoder, or None to pass it on flattened."""
        return ConvEncoder(config, name, feature) if feature.kind == "image" else None

    def forward(self, inputs: Tensors) -> Tensor:
        parts = [encoder(inputs) for encoder in self.encoders]
        joined = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        return self.layers(self.recurrent(joined, inputs) if self.recurrent else joined)


@register("cnn")
class CNN(Encoders):
    """Convolutions over each image; other inputs join after them."""

    Config = ConvConfig

    def __init__(self, config: ConvConfig, features: Features) -> None:
        if all(feature.kind != "image" for feature in features.values()):
            raise InputError(
                "network=cnn needs an image, and this env's observation has none. Use network=auto, "
                "or set env.image_layout if an image was taken for a vector."
            )
        super().__init__(config, features)


@register("auto")
class Auto(Encoders):
    """Convolutions for images, embeddings for large categories, and dense layers for the rest."""

    Config = AutoConfig

    def encoder(self, config: ConvConfig, name: str, feature: Feature) -> ConvEncoder | Embedding | None:
        assert isinstance(config, AutoConfig)
        if max(feature.choices, default=0) > config.embed_above:
            return Embedding(name, feature, config.embedding_width)
        return super().encoder(config, name, feature)
