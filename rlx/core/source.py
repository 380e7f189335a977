"""What a source plugin provides: the processes in which a run's actors collect."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Annotated, Any, ClassVar, Literal

from rlx.core.settings import Positive, Range, Settings, Whole, settings


@settings
class ActorsConfig(Settings):
    """The settings of a source that has actors, which the engine reads."""

    actors: Annotated[int, Range(ge=1, le=4096)] = 2
    asynchronous: Literal["auto"] | bool = "auto"
    queue: Annotated[int, Range(ge=1, le=64)] = 2
    threads: Literal["auto"] | Annotated[int, Range(ge=1, le=1024)] = "auto"
    restarts: Whole = 3
    timeout: Positive | None = 660.0


class Source:
    """With an `ActorsConfig` it keeps a process for each actor. Without one, the learner collects.

    It only carries calls. What they do, the queue, and replacing an actor that has died are the engine's.
    """

    kind: ClassVar[str] = "source"
    Config: ClassVar[type[Settings]] = Settings

    device = "cpu"
    """Where the actors run the policy."""

    def __init__(self, config: Settings, files: Sequence[os.PathLike]) -> None:
        """`files` are those that the env reads. Start nothing here: `rlx describe` builds a source too."""
        self.config: Any = config
        self.files = files

    def start(self, numbers: Sequence[int]) -> None:
        """Start a process for each of these actors, and end any that it had."""
        raise NotImplementedError

    def submit(self, number: int, function: Callable[..., Any], *arguments: Any) -> Future:
        """Call `function` in an actor's process, after its earlier calls. The future fails if that dies."""
        raise NotImplementedError

    def share(self, value: Any) -> Any:
        """An argument that arrives as `value`, and is cheaper to send to every actor."""
        return value

    def close(self) -> None:
        """End every process. It may be called with none started, and twice."""
