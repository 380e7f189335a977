"""Running Hydra from a Typer command."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.errors import HydraException, MissingConfigException
from hydra_plugins.rlx_sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlx.app import config_files, overrides
from rlx.core.errors import InputError, suggest
from rlx.io.redaction import declare_those_in, redact

SWEEP_KEYS = ("search", "sweep_dir")
"""They belong to a sweep, and not to its jobs."""


@dataclass(frozen=True)
class Composed:
    config: dict[str, Any]
    """The job's config, resolved."""
    record: dict[str, Any]
    """The files of Hydra's usual `.hydra` folder, by name."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """For a job on another machine: the variables whose values are in `config`, and must not be stored."""


def plain(config: Any, resolve: bool) -> Any:
    if resolve:
        declare_those_in(plain(config, False))
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve, enum_to_str=True)


def from_hydra(config: DictConfig, given: Sequence[str] | None = None) -> Composed:
    """The job that Hydra is running now."""
    settings = cast(DictConfig, HydraConfig.get())
    resolved = {key: value for key, value in plain(config, resolve=True).items() if key not in SWEEP_KEYS}
    if settings.run.dir != "." and not resolved.get("run_dir"):
        resolved["run_dir"] = settings.runtime.output_dir
    record = {"config": plain(config, False), "hydra": {"hydra": plain(settings, False)}}
    return Composed(
        resolved, record | {"overrides": list(settings.overrides.task if given is None else given)}
    )


def _as_input_error(error: Exception) -> InputError:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if group == "hydra/launcher" and option.startswith(("joblib", "submitit")):
            return InputError(
                f"Install that launcher first: pip install hydra-{option.partition('_')[0]}-launcher"
            )
        if choices := error.options or list(config_files.options(group)):
            return InputError(
                f"There is no {group or 'config'} called '{option}'. {suggest(option, choices)}"
            )
    if isinstance(error, MissingMandatoryValue) and error.full_key:
        return InputError(f"{error.full_key} has no default. Add {error.full_key}=VALUE.")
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
    """Compose the config and give it to `task`, or do what Hydra's `flags`, such as `--multirun`, ask."""
    config_name = config_name.removesuffix(".yaml")
    sweeping = "--multirun" in flags or any(
        argument.lstrip("+").startswith("search=") for argument in arguments
    )
    parsed = overrides.parse(arguments, sweeping)
    config_files.use(config_dir, overrides.experiment_file(parsed))
    Plugins.instance().register(Sweeper)  # Hydra's own scan misses it in an editable install.
    lines = overrides.for_hydra(parsed, config_name)
    failures: list[Exception] = []

    @hydra.main(config_path="pkg://rlx.conf", config_name=config_name, version_base="1.3")
    def job(config: DictConfig) -> None:
        try:
            if not flags and (config.get("sweep_dir") or config.get("search")):
                raise InputError("sweep_dir and search.* belong to a sweep: use `rlx sweep`, and search=tpe.")
            task(from_hydra(config, arguments))
        except Exception as error:
            # Hydra would print the overrides, passwords and all, before raising it.
            failures.append(error)

    # Without the variable, Hydra prints errors its own way and exits with 1.
    argv, sys.argv = sys.argv, ["rlx", *flags, *lines]
    with env_override({"HYDRA_FULL_ERROR": "1"}):
        try:
            job()
            if failures:
                raise failures[0]
        except (HydraException, OmegaConfBaseException) as error:
            raise _as_input_error(error) from error
        finally:
            sys.argv = argv


def compose(arguments: Sequence[str], config_dir: str | None = None, config_name: str = "config") -> Composed:
    """One run's config, even from a file that describes a sweep."""
    results: list[Composed] = []
    run_hydra([*arguments, "hydra.mode=RUN"], results.append, config_dir, config_name, ["--run"])
    return results[0]
