"""Spaces, plugin protocols and the registry. Nothing here imports torch, so env workers start quickly."""

from rlx.core import cluster
from rlx.core.agent_config import AgentConfig, OffPolicyConfig, OnPolicyConfig, Updates
from rlx.core.callback import Callback, Metrics, RunView
from rlx.core.cores import allowed_threads
from rlx.core.env import Env, EnvConfig, EnvStep
from rlx.core.errors import InputError, RunError, describe, require, suggest
from rlx.core.memory import Memory, MemorySpec
from rlx.core.network_config import ConvConfig, DenseConfig, Layer, Width
from rlx.core.ram import usable_ram
from rlx.core.registry import register
from rlx.core.schedules import Scheduled
from rlx.core.settings import Count, Fraction, NonNegative, Positive, Range, Settings, Whole, settings
from rlx.core.source import ActorsConfig, Source
from rlx.core.spaces import MASK, Arrays, Layout, Leaf, flat_mask
from rlx.core.state import GlobalRandom, capture

__all__ = [
    "MASK",
    "ActorsConfig",
    "AgentConfig",
    "Arrays",
    "Callback",
    "ConvConfig",
    "Count",
    "DenseConfig",
    "Env",
    "EnvConfig",
    "EnvStep",
    "Fraction",
    "GlobalRandom",
    "InputError",
    "Layer",
    "Layout",
    "Leaf",
    "Memory",
    "MemorySpec",
    "Metrics",
    "NonNegative",
    "OffPolicyConfig",
    "OnPolicyConfig",
    "Positive",
    "Range",
    "RunError",
    "RunView",
    "Scheduled",
    "Settings",
    "Source",
    "Updates",
    "Whole",
    "Width",
    "allowed_threads",
    "capture",
    "cluster",
    "describe",
    "flat_mask",
    "register",
    "require",
    "settings",
    "suggest",
    "usable_ram",
]
