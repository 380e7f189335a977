"""The algorithms of Stable-Baselines3 and sb3-contrib."""

from rlx.plugins.sb3.adapter import SB3Agent
from rlx.plugins.sb3.config import (
    A2CConfig,
    CrossQConfig,
    DDPGConfig,
    DQNConfig,
    PPOConfig,
    SACConfig,
    TD3Config,
    TRPOConfig,
)

from rlx.core import register


@register("sb3_ppo")
class PPO(SB3Agent):
    """Stable-Baselines3's PPO."""

    Config = PPOConfig
    source = "stable_baselines3.PPO"


@register("sb3_a2c")
class A2C(SB3Agent):
    """Stable-Baselines3's A2C."""

    Config = A2CConfig
    source = "stable_baselines3.A2C"


@register("sb3_dqn")
class DQN(SB3Agent):
    """Stable-Baselines3's DQN, for one Discrete action."""

    Config = DQNConfig
    source = "stable_baselines3.DQN"
    action_kinds = ("discrete",)


@register("sb3_sac")
class SAC(SB3Agent):
    """Stable-Baselines3's SAC, for continuous actions."""

    Config = SACConfig
    source = "stable_baselines3.SAC"
    action_kinds = ("box",)


@register("sb3_td3")
class TD3(SB3Agent):
    """Stable-Baselines3's TD3, for continuous actions."""

    Config = TD3Config
    source = "stable_baselines3.TD3"
    action_kinds = ("box",)


@register("sb3_ddpg")
class DDPG(SB3Agent):
    """Stable-Baselines3's DDPG, for continuous actions."""

    Config = DDPGConfig
    source = "stable_baselines3.DDPG"
    action_kinds = ("box",)


@register("sb3_trpo")
class TRPO(SB3Agent):
    """sb3-contrib's TRPO."""

    Config = TRPOConfig
    source = "sb3_contrib.TRPO"


@register("sb3_tqc")
class TQC(SB3Agent):
    """sb3-contrib's TQC, for continuous actions."""

    Config = SACConfig
    source = "sb3_contrib.TQC"
    action_kinds = ("box",)


@register("sb3_qrdqn")
class QRDQN(SB3Agent):
    """sb3-contrib's QR-DQN, for one Discrete action."""

    Config = DQNConfig
    source = "sb3_contrib.QRDQN"
    action_kinds = ("discrete",)


@register("sb3_crossq")
class CrossQ(SB3Agent):
    """sb3-contrib's CrossQ, for continuous actions."""

    Config = CrossQConfig
    source = "sb3_contrib.CrossQ"
    action_kinds = ("box",)
