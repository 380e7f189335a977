"""Running Hydra from a Typer command."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.app import config_files, overrides
from rlx.core.errors import InputError
from rlx.io.redaction import redact


@dataclass(frozen=True)
class Composed:
    config: dict[str, Any]
    """The job's config, resolved."""
    record: dict[str, Any]
    """The files of Hydra's usual `.hydra` folder, by name."""


def _plain(config: Any, resolve: bool) -> Any:
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve, enum_to_str=True)


def _composed(config: DictConfig, given: Sequence[str]) -> Composed:
    settings = cast(DictConfig, HydraConfig.get())
    resolved = _plain(config, resolve=True)
    if settings.run.dir != "." and not resolved.get("run_dir"):
        resolved["run_dir"] = settings.runtime.output_dir
    record = {
        "config": _plain(config, False),
        "hydra": {"hydra": _plain(settings, False)},
        "overrides": list(given),
    }
    return Composed(resolved, record)


def _as_input_error(error: Exception, folders: list[Path]) -> InputError:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if config_files.options(folders, group):
            return overrides.missing_option(group or "config", option, folders)
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, InputError):
        return cause
    message = str(error).partition("\n\nConfig search path")[0].partition("\n    object_type")[0]
    reason = f" {str(error.__cause__).splitlines()[0]}" if str(error.__cause__ or "") else ""
    return InputError(redact(" ".join(message.split()) + reason))


def run_hydra(
    arguments: Sequence[str],
    task: Callable[[Composed], object],
    config_dir: str | None = None,
    config_name: str = "config",
    flags: Sequence[str] = (),
) -> None:
    """Compose the config and give it to `task`, or do what Hydra's `flags`, such as `--cfg job`, ask."""
    folders = config_files.use(config_dir)
    config_name = config_name.removesuffix(".yaml")
    parsed = overrides.parse(arguments)
    for override in parsed:
        if override.is_sweep_override():
            raise InputError(
                f"'{redact(override.input_line)}' has several values. Give one, or put a list in [brackets] "
                "and text in quotes."
            )
    lines = overrides.for_hydra(parsed, folders, config_name)
    failures: list[Exception] = []

    @hydra.main(config_path="pkg://rlx.conf", config_name=config_name, version_base="1.3")
    def job(config: DictConfig) -> None:
        try:
            task(_composed(config, arguments))
        except Exception as error:
            # Hydra would print the overrides, passwords and all, before raising it.
            failures.append(error)

    # Without the variable, Hydra prints errors its own way and exits with 1.
    with (
        mock.patch.object(sys, "argv", ["rlx", *flags, *lines]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
    ):
        try:
            job()
            if failures:
                raise failures[0]
        except (HydraException, OmegaConfBaseException) as error:
            raise _as_input_error(error, folders) from error


def compose(arguments: Sequence[str], config_dir: str | None = None, config_name: str = "config") -> Composed:
    results: list[Composed] = []
    run_hydra(arguments, results.append, config_dir, config_name)
    return results[0]
