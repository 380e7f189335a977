"""What a job asks of a Ray cluster, and how many such jobs its nodes hold."""

import contextlib
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from rlx.app.sweep.slots import Slots
from rlx.core import cluster
from rlx.core.cores import usable_cores
from rlx.core.settings import Positive, Range, Settings, Whole, settings


@settings
class RayConfig(Settings):
    address: str | None
    gpus_per_job: Literal["auto"] | Annotated[float, Range(ge=0, le=1024)]
    cpus_per_job: Annotated[float, Range(ge=0.01, le=1024)]
    jobs: Slots | None
    timeout: Positive | None
    retries: Whole
    files: str | list[str]

    def __post_init__(self) -> None:
        gpus = self.gpus_per_job
        if gpus != "auto" and (0 < gpus < 0.01 or (gpus > 1 and gpus % 1)):
            raise ValueError(f"gpus_per_job={gpus:g} must be a whole number, or a fraction from 0.01 up")
        if self.cpus_per_job > 1 and self.cpus_per_job % 1:
            raise ValueError(f"cpus_per_job={self.cpus_per_job:g} must be a whole number, or less than 1")

    def connected(self) -> contextlib.AbstractContextManager[None]:
        cpus = max(usable_cores(), math.ceil((self.jobs or 1) * self.cpus_per_job))
        return cluster.connected(
            self.address, user="hydra/launcher=ray", setting="hydra.launcher.address", cpus=cpus
        )


@dataclass(frozen=True)
class Appetite:
    """The most that one of a sweep's jobs uses."""

    gpus: int
    """If the cluster has any."""
    actor_cpus: float
    """Those of the actors that it starts on a cluster."""

    @classmethod
    def of(cls, configs: list[dict[str, Any]], wants_gpu: bool) -> Self:
        learners = max(config.get("learner", {}).get("devices", 1) for config in configs)
        sources = (config["source"] for config in configs)
        joining = [source for source in sources if source["_target_"] == "ray" and source["address"]]
        return cls(learners * wants_gpu, max((each["actors"] * each["cpus"] for each in joining), default=0))


def _fitting(have: float, each: float) -> float:
    """How many jobs a node's GPUs or CPUs hold. A fraction never spans two."""
    if not each:
        return math.inf
    return have // each if each >= 1 else have * math.floor(1 / each + 1e-9)


def room(nodes: list[dict[str, float]], cpus: float, gpus: float) -> int:
    """How many jobs fit at a time on nodes with these resources."""
    return int(sum(min(_fitting(n.get("CPU", 0), cpus), _fitting(n.get("GPU", 0), gpus)) for n in nodes))
