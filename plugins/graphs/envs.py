"""The two envs of decision graphs."""

from rlx.core import register
from rlx.graph import GraphConfig, LoggedProcess, LogsConfig, Simulated


@register("graph")
class Graph(Simulated):
    """A simulator that `rlx fit` has learned, with some of its nodes as the action."""

    Config = GraphConfig


@register("logs")
class Logs(LoggedProcess):
    """A graph file and its logs, which `rlx fit` runs on."""

    Config = LogsConfig
