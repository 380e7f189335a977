"""The source of a run on one machine."""

from rlx.core import Settings, Source, register


@register("local")
class Local(Source):
    """The learner's own process collects."""

    Config = Settings
