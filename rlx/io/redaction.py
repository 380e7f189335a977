"""Keeping the credentials in a URI out of everything that is stored or shown."""

import re
from typing import Any

_USER_INFO = re.compile(r"(?<=://)(?:[^\s/@:]*:[^\s]*|[^\s/@]+)@")
_QUERY_SECRET = re.compile(
    r"(?i)(?<=[?&;])(?:key|[\w.-]*(?:password|pwd|token|secret|signature|(?:api|access)_?key))=[^\s&;'\"]*&?"
)


def redact(value: Any) -> Any:
    """`value` with no user name, password or token in any URI in it."""
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _QUERY_SECRET.sub("", _USER_INFO.sub("", value))
    return value
