"""From rlx's settings to the arguments of an SB3 algorithm and its policy."""

import functools
import importlib
import inspect
import math
from typing import Any

import numpy as np
import torch
from rlx.plugins.sb3.config import AUTO, NOISES, SACConfig, check_network, uses_convolutions
from rlx.plugins.sb3.view import Spaces
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from rlx.core import InputError, describe, suggest

_ACTIVATIONS = {name.lower(): cls for name in nn.modules.activation.__all__ if (cls := getattr(nn, name))} | {
    "swish": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "linear": nn.Identity,
}
_OPTIMIZERS = {name.lower(): cls for name, cls in vars(torch.optim).items() if isinstance(cls, type)} | {
    "rmsproptflike": RMSpropTFLike
}
_SET_BY = {
    "buffer_size": "memory.capacity",
    "seed": "seed",
    "device": "device",
    "verbose": "log_level",
    "tensorboard_log": "tracking",
    "policy": "network",
    "policy_kwargs": "agent.policy_kwargs",
    "env": "env",
    "use_sde": "agent.exploration",
    "action_noise": "agent.exploration",
    "sde_sample_freq": "agent.noise_every",
    "use_rms_prop": "agent.optimizer",
    "rms_prop_eps": "agent.rmsprop_eps",
    "ent_coef": "agent.temperature",
    "exploration_fraction": "agent.schedules.epsilon.over",
    "exploration_final_eps": "agent.schedules.epsilon.to",
    "replay_buffer_class": "memory",
    "rollout_buffer_class": "memory",
}


def _named(key: str, name: Any, choices: dict[str, Any]) -> Any:
    if str(name).lower() not in choices:
        raise InputError(f"SB3 has no {key}={name}. {suggest(str(name), choices)}")
    return choices[name.lower()]


def _extractor(dotted: Any) -> type:
    module, _, name = str(dotted).rpartition(".")
    refusal = f"agent.policy_kwargs.features_extractor_class={dotted} must name, as module.Class, a subclass"
    try:
        cls = None if "__main__" in module else getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(f"{refusal} of SB3's BaseFeaturesExtractor: {describe(error)}") from error
    if not (isinstance(cls, type) and issubclass(cls, BaseFeaturesExtractor)):
        raise InputError(f"{refusal} of SB3's BaseFeaturesExtractor.")
    return cls


def _check_known(group: str, given: dict[str, Any], cls: type, set_by: dict[str, str]) -> None:
    taken = [name for name in inspect.signature(cls).parameters if not name.startswith("_")]
    for name in given:
        if name not in taken:
            raise InputError(f"SB3's {cls.__name__} takes no agent.{group}.{name}. {suggest(name, taken)}")
        if name in set_by:
            raise InputError(f"rlx sets agent.{group}.{name} itself, from {set_by[name]}. Use that.")


def _optimizer(config: Any) -> dict[str, Any]:
    given = config.policy_kwargs
    cls = _named("optimizer", given.get("optimizer_class", config.optimizer), _OPTIMIZERS)
    rms = cls in (torch.optim.RMSprop, RMSpropTFLike)
    ours = {"eps": config.rmsprop_eps if rms else config.adam_eps, "alpha": config.rmsprop_decay}
    ours |= {"betas": (config.adam_beta1, config.adam_beta2)}
    ours |= {"momentum": config.momentum, "weight_decay": config.weight_decay}
    taken = {name: value for name, value in ours.items() if name in inspect.signature(cls).parameters}
    return {"optimizer_class": cls, "optimizer_kwargs": taken | (given.get("optimizer_kwargs") or {})}


def policy_arguments(algorithm: Any, config: Any, network: Any, shapes: Spaces) -> tuple[str, dict[str, Any]]:
    """The policy's name and its `policy_kwargs`. Those of the config replace those from `network`."""
    check_network(network)
    given, wanted = config.policy_kwargs, network.config
    images = [part for part in shapes.parts if part.image]
    convolves = uses_convolutions(network, bool(images))
    name = "MultiInputPolicy" if shapes.nested else "CnnPolicy" if convolves else "MlpPolicy"
    if name not in algorithm.policy_aliases:
        raise InputError(f"{algorithm.__name__} has no {name}: it needs one vector as its observation.")
    cls = algorithm.policy_aliases[name]
    _check_known("policy_kwargs", given, cls, _SET_BY | dict.fromkeys(("lr_schedule",), "agent.lr"))
    widest = max((max(part.leaf.choices) for part in shapes.parts if part.leaf.categorical), default=0)
    if widest > getattr(wanted, "embed_above", math.inf):
        raise InputError(f"SB3 has no embeddings. For one-hot inputs, set network.embed_above={widest}.")

    arguments: dict[str, Any] = {"net_arch": list(wanted.hidden)}
    if "ortho_init" in inspect.signature(cls).parameters and wanted.init in ("orthogonal", "uniform"):
        arguments["ortho_init"] = wanted.init == "orthogonal"
    elif wanted.init != "uniform":
        raise InputError(f"SB3's {algorithm.__name__} has no network.init={wanted.init}. Use uniform.")
    if "features_extractor_class" in given:
        given = given | {"features_extractor_class": _extractor(given["features_extractor_class"])}
    elif convolves:
        width = "cnn_output_dim" if shapes.nested else "features_dim"
        arguments["features_extractor_kwargs"] = {width: wanted.image_width}
        arguments["normalize_images"] = any(is_image_space(part.space()) for part in images)
        if arguments["normalize_images"] and not all(is_image_space(part.space()) for part in images):
            raise InputError(
                "SB3 cannot mix images of bytes with others. Make one flat with env.image_layout."
            )
    elif shapes.nested and images:
        raise InputError("SB3 convolves the images in a Dict. Use network=auto, or env.image_layout=flat.")
    if isinstance(given.get("net_arch"), dict):
        critic = "qf" if config.replays else "vf"
        given = given | {"net_arch": dict.fromkeys(("pi", critic), arguments["net_arch"]) | given["net_arch"]}
    activation = _named("activation", given.get("activation_fn", wanted.activation), _ACTIVATIONS)
    if activation is nn.LeakyReLU:
        activation = functools.partial(activation, wanted.slope)
    return name, arguments | given | {"activation_fn": activation} | _optimizer(config)


def algorithm_arguments(algorithm: Any, config: Any, shapes: Spaces) -> dict[str, Any]:
    ours = {theirs: f"agent.{name}" for name, theirs in config.names.items()}
    _check_known("kwargs", config.kwargs, algorithm, _SET_BY | ours)
    arguments = {theirs: getattr(config, name) for name, theirs in config.names.items()}
    if config.replays and arguments["n_steps"] == 1:
        del arguments["n_steps"]  # SB3 has had it only since 2.7.
    if arguments.get("max_grad_norm", 0) is None:
        arguments["max_grad_norm"] = math.inf
    if isinstance(config, SACConfig):
        arguments["ent_coef"] = (
            f"{AUTO}_{config.temperature}" if config.learn_temperature else config.temperature
        )
    if config.exploration == "gsde":
        arguments |= {"use_sde": True, "sde_sample_freq": config.noise_every or -1}
    elif config.exploration in NOISES:
        drifting = functools.partial(OrnsteinUhlenbeckActionNoise, theta=config.noise_theta)
        kind: Any = drifting if config.exploration == "ou" else NormalActionNoise
        zeros = np.zeros(shapes.action.shape)
        arguments["action_noise"] = kind(zeros, zeros + config.noise)
    return arguments | config.kwargs
