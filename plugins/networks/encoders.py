"""Networks that encode each observation leaf in its own way, then join them in dense layers."""

import itertools
from typing import Annotated

import torch
from torch import Tensor, nn

from rlx.core import ConvConfig, Count, InputError, Range, register, settings
from rlx.nn import ConvEncoder, Feature, Features, Flatten, Network, Tensors, dense


@settings
class AutoConfig(ConvConfig):
    embed_above: Count
    embedding_width: Annotated[int, Range(ge=1, le=4096)]


class Embedding(nn.Module):
    """A learned vector for each value of each element of a categorical leaf."""

    offsets: Tensor

    def __init__(self, name: str, feature: Feature, width: int) -> None:
        super().__init__()
        self.name = name
        self.width = width * len(feature.choices)
        self.table = nn.Embedding(feature.flat_width, width)
        offsets = [0, *itertools.accumulate(feature.choices[:-1])]
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)

    def forward(self, inputs: Tensors) -> Tensor:
        return self.table(inputs[self.name] + self.offsets).flatten(1)


class Encoders(Network):
    def __init__(self, config: ConvConfig, features: Features) -> None:
        super().__init__(config, features)
        chosen = {name: self.encoder(config, name, feature) for name, feature in features.items()}
        encoders: list[ConvEncoder | Embedding | Flatten] = [own for own in chosen.values() if own]
        if rest := {name: features[name] for name, own in chosen.items() if own is None}:
            encoders.append(Flatten(rest))
        self.encoders = nn.ModuleList(encoders)
        self.layers, self.width = dense(config, sum(encoder.width for encoder in encoders))

    def encoder(self, config: ConvConfig, name: str, feature: Feature) -> ConvEncoder | Embedding | None:
        """The leaf's own encoder, or None to pass it on flattened."""
        return ConvEncoder(config, name, feature) if feature.kind == "image" else None

    def forward(self, inputs: Tensors) -> Tensor:
        parts = [encoder(inputs) for encoder in self.encoders]
        return self.layers(parts[0] if len(parts) == 1 else torch.cat(parts, 1))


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
