"""A config's secrets: stored as the names of their variables, and read from the environment again."""

import os
from typing import Any

from rlx.core.errors import InputError
from rlx.io import own_code
from rlx.io.redaction import REFERENCE, conceal, conceal_uri, declare, each_text, redact, variables_in
from rlx.io.run_folder import RunFolder

# These only label a run, apart from the tracking URI, which is filled in where it is used.
_LABELS = ("name", "run_dir", "init_from", "tracking")


def _as_bytes(config: dict[str, Any]) -> bytes:
    # A job that ran on a cluster had another run_dir there.
    return repr(config | {"run_dir": None}).encode()


def _in_use(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _LABELS}


def _variables(config: dict[str, Any]) -> set[str]:
    return variables_in(_in_use(config))


def stored_tracking(tracking: dict[str, Any]) -> dict[str, Any]:
    """The tracking settings without secrets. The URI still names those that the environment holds."""
    return redact(tracking) | {"uri": tracking["uri"] and conceal_uri(tracking["uri"])}


def store(folder: RunFolder, config: dict[str, Any]) -> None:
    """Write a run's config without its secrets, and note that this user lets it read them."""
    tracking = stored_tracking(config["tracking"])
    stored = conceal(config) | {"tracking": tracking}
    if _variables(stored):
        own_code.trust(_as_bytes(stored))
    if tracking["enabled"] and tracking["uri"]:
        own_code.trust(tracking["uri"].encode())
    folder.write_config(stored)


def filled(value: Any, mend: str) -> Any:
    """`value` with the secrets that it names. It must not be a stranger's."""

    def read(name: str) -> str:
        if name not in os.environ:
            raise InputError(f"The run needs the environment variable {name}, which is not set. {mend}")
        declare([name])
        return os.environ[name]

    return each_text(value, lambda text: REFERENCE.sub(lambda found: read(found[1]), text))


def revealed(folder: RunFolder, config: dict[str, Any], trust: bool) -> dict[str, Any]:
    """`config`, which is the run's with any overrides, with its secrets.

    The whole stored config must be known, since any other setting could say where a secret is sent.
    """
    stored = folder.config()
    if (wanted := _variables(stored) & _variables(config)) and not own_code.trusted(_as_bytes(stored)):
        if not trust:
            raise InputError(
                f"This run would read {', '.join(sorted(wanted))} from your environment, and its config is "
                f"not one that you have run. Read {folder.config_file}, then add --trust."
            )
        own_code.trust(_as_bytes(stored))
    return config | filled(_in_use(config), "Its value is a secret, so it was not stored. Set it.")
