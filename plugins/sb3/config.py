"""The settings of SB3's agents, under rlx's names. What SB3 cannot honour is refused here.

The registry imports every file that has a wanted plugin's name in quotes. So such words stay in this file,
which imports neither torch nor SB3.
"""

import dataclasses
from collections.abc import Collection
from dataclasses import field
from typing import Annotated, Any, ClassVar, Literal

from rlx.core import (
    AgentConfig,
    Count,
    Fraction,
    InputError,
    NonNegative,
    OffPolicyConfig,
    OnPolicyConfig,
    Positive,
    Range,
    Settings,
    settings,
)

AUTO = "auto"
NOISES = ("gaussian", "ou")
_BY_ADAPTER = ("normalize_obs", "normalize_reward", "vecnormalize", "clip_reward", "schedules", "exploration")
_BY_POLICY = ["optimizer", "adam_beta1", "adam_beta2", "adam_eps", "rmsprop_decay", "rmsprop_eps", "momentum"]
_BY_POLICY += ["weight_decay", "kwargs", "policy_kwargs"]
_OFF_POLICY = {
    "lr": "learning_rate",
    "gamma": "gamma",
    "batch_size": "batch_size",
    "rollout_steps": "train_freq",
    "updates": "gradient_steps",
    "warmup": "learning_starts",
    "n_step": "n_steps",
}
_ON_POLICY = {"lr": "learning_rate", "gamma": "gamma", "rollout_steps": "n_steps", "gae_lambda": "gae_lambda"}
_ON_POLICY |= {"normalize_advantage": "normalize_advantage"}
_LOSS_TERMS = {"value_coef": "vf_coef", "entropy_coef": "ent_coef", "max_grad_norm": "max_grad_norm"}
_SCHEDULED = ["lr", "clip", "value_coef", "entropy_coef", "max_grad_norm", "tau", "epsilon", "noise"]
_SCHEDULED += ["target_noise", "target_noise_clip", "target_kl", "clip_reward"]


def unhonoured(config: Any, honoured: Collection[str]) -> list[str]:
    """The other settings of `config` that are not at their defaults."""

    def default(each: dataclasses.Field) -> Any:
        return each.default if each.default_factory is dataclasses.MISSING else each.default_factory()

    others = (each for each in dataclasses.fields(config) if each.name not in honoured)
    return [each.name for each in others if getattr(config, each.name) != default(each)]


@settings
class VecNormalizeConfig(Settings):
    clip_obs: Positive = 10.0
    clip_reward: Positive = 10.0
    epsilon: Positive = 1e-8
    gamma: Fraction | None = None
    """By default, the agent's."""
    keys: tuple[str, ...] | None = None
    """The observation leaves to normalise. By default, every Box that is not an image."""


@settings
class SB3Config(AgentConfig):
    names: ClassVar[dict[str, str]]
    """SB3's argument for each setting that it takes as it is."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The algorithm's other settings."""
    explorations: ClassVar[tuple[str, ...]] = ("own",)

    noise_every: Count | None = None  # type: ignore[assignment]
    """By default, gSDE draws once for each rollout."""
    vecnormalize: VecNormalizeConfig = field(default_factory=VecNormalizeConfig)
    kwargs: dict[str, Any] = field(default_factory=dict)
    policy_kwargs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration not in self.explorations:
            able = ", ".join(self.explorations)
            raise ValueError(f"SB3 has no exploration={self.exploration} for this agent. Use: {able}.")
        honoured = {*self.names, *self.derived, *_BY_ADAPTER, *_BY_POLICY}
        honoured |= {"noise"} if self.exploration in NOISES else set()
        honoured |= {"noise_theta"} if self.exploration == "ou" else set()
        honoured |= {"noise_every"} if self.exploration == "gsde" else set()
        if wrong := unhonoured(self, honoured):
            raise ValueError(
                f"SB3 cannot honour {', '.join(wrong)} with this agent and exploration={self.exploration}. "
                "Remove it, or use one of rlx's own agents."
            )
        for name, schedule in self.schedules.items():
            if schedule and not (name in _SCHEDULED and name in honoured):
                able = ", ".join(each for each in _SCHEDULED if each in honoured)
                raise ValueError(f"SB3 cannot follow schedules.{name}. It can for: {able}.")


@settings
class OnPolicy(SB3Config, OnPolicyConfig):
    explorations: ClassVar[tuple[str, ...]] = ("own", "gsde")

    batch_size: Literal["all"] | Count  # type: ignore[assignment]
    gae_lambda: Fraction
    normalize_advantage: bool


@settings
class PPOConfig(OnPolicy):
    names: ClassVar[dict[str, str]] = (
        _ON_POLICY | _LOSS_TERMS | {"batch_size": "batch_size", "epochs": "n_epochs", "clip": "clip_range"}
    )

    clip: NonNegative
    value_coef: NonNegative
    entropy_coef: NonNegative


@settings
class A2CConfig(OnPolicy):
    names: ClassVar[dict[str, str]] = _ON_POLICY | _LOSS_TERMS
    derived: ClassVar[tuple[str, ...]] = ("batch_size",)

    epochs: Count = 1
    value_coef: NonNegative
    entropy_coef: NonNegative


@settings
class TRPOConfig(OnPolicy):
    names: ClassVar[dict[str, str]] = _ON_POLICY | {
        "batch_size": "batch_size",
        "epochs": "n_critic_updates",
        "target_kl": "target_kl",
    }

    target_kl: Positive


@settings
class DQNConfig(SB3Config, OffPolicyConfig):
    names: ClassVar[dict[str, str]] = _OFF_POLICY | {
        "tau": "tau",
        "target_every": "target_update_interval",
        "max_grad_norm": "max_grad_norm",
        "epsilon": "exploration_initial_eps",
    }
    explorations: ClassVar[tuple[str, ...]] = ("own", "epsilon")

    epsilon: Fraction
    target_every: Count = 10_000


@settings
class DDPGConfig(SB3Config, OffPolicyConfig):
    names: ClassVar[dict[str, str]] = _OFF_POLICY | {"tau": "tau"}
    explorations: ClassVar[tuple[str, ...]] = ("own", *NOISES)


@settings
class TD3Config(DDPGConfig):
    names: ClassVar[dict[str, str]] = DDPGConfig.names | {
        "policy_delay": "policy_delay",
        "target_noise": "target_policy_noise",
        "target_noise_clip": "target_noise_clip",
    }

    policy_delay: Count
    target_noise: NonNegative
    target_noise_clip: NonNegative


@settings
class SACConfig(SB3Config, OffPolicyConfig):
    names: ClassVar[dict[str, str]] = _OFF_POLICY | {"tau": "tau", "target_entropy": "target_entropy"}
    derived: ClassVar[tuple[str, ...]] = ("temperature", "learn_temperature")
    explorations: ClassVar[tuple[str, ...]] = ("own", "gsde", *NOISES)

    temperature: Positive
    learn_temperature: bool
    target_entropy: Literal["auto"] | Annotated[float, Range()]


@settings
class CrossQConfig(SACConfig):
    names: ClassVar[dict[str, str]] = _OFF_POLICY | {
        "target_entropy": "target_entropy",
        "policy_delay": "policy_delay",
    }

    tau: Fraction = 1.0
    """Unused: it has no target networks."""
    policy_delay: Count


def check_network(network: Any) -> None:
    if network.target not in ("auto", "mlp", "cnn"):
        raise InputError(
            f"SB3 builds its own networks, and has none like network={network.target}. Use auto, mlp or cnn, "
            "with agent.policy_kwargs for more."
        )
    config = network.config
    known = ("hidden", "activation", "slope", "init", "image_width", "embed_above", "embedding_width")
    fixed = {"layer_norm": False, "convs": AUTO}
    wrong = unhonoured(config, [*known, *fixed])
    wrong += [name for name, value in fixed.items() if getattr(config, name, value) != value]
    if wrong:
        raise InputError(
            f"SB3's networks cannot honour network.{wrong[0]}. Remove it, or give a class of your own as "
            "agent.policy_kwargs.features_extractor_class."
        )


def uses_convolutions(network: Any, has_images: bool) -> bool:
    if network.target == "cnn" and not has_images:
        raise InputError("network=cnn needs an image, and this env's observation has none. Use network=auto.")
    return has_images and network.target != "mlp"


def check_memory(memory: Any, replays: bool) -> None:
    wanted = "replay" if replays else "rollout"
    if memory.target != wanted:
        raise InputError(f"SB3 has no memory={memory.target} for this agent. Use memory={wanted}.")
    if wrong := unhonoured(memory.config, ["capacity"]):
        raise InputError(f"SB3's memory cannot honour memory.{wrong[0]}. Remove it.")
