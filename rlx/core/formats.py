"""Reading the JSON files that say which format they are in."""

import json
from pathlib import Path
from typing import Any

from rlx.core.errors import Damaged, InputError


def read_json(path: Path, newest: int, *needed: str) -> dict[str, Any]:
    """A file of the format `newest` or an earlier one, with the `needed` keys."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > newest
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Damaged(path) from error
    if newer:
        raise InputError(f"{path} was written by a newer rlx. Upgrade rlx to open it.")
    if not content.keys() >= set(needed):
        raise Damaged(path)
    return content
