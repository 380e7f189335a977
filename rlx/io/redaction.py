"""Keeping passwords and tokens, from a URI or the environment, out of everything that is stored or shown."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from rlx.io.flat import texts

DECLARED = "RLX_SECRETS"
"""The variable that lists other variables as secrets. Subprocesses inherit the list with it."""
REFERENCE = re.compile(r"\$\{oc\.env:(\w+)\}")
"""What stands for a secret."""

_USER_INFO = re.compile(r"(?<=://)(?:[^\s/@:]*:[^\s]*|[^\s/@]+)@")
_QUERY_SECRET = re.compile(
    r"(?i)(?<=[?&;])(?:key|[\w.-]*(?:password|pwd|token|secret|signature|(?:api|access)_?key))=[^\s&;'\"]*&?"
)
_CONCEALED_CREDENTIAL = re.compile(rf"(?:[^:=]*[:=])?{REFERENCE.pattern}[@&]?")
_SECRET_NAME = re.compile(
    r"(?i)(?:(?:token|secret|password|passwd|passphrase|credential|apikey|webhook|_pwd)s?"
    r"|(?<![a-z])(?:key|pass|auth|authorization|cookie|dsn|pat))"
    r"(?![a-z])(?!.*_(?:file|path|dir|sock|mode|type|name|env)$)"
)
# A shorter value is likely to be there by chance: at all, or inside a word.
_SHORTEST_UNDECLARED, _SHORTEST_INSIDE_A_WORD = 8, 12


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _declared() -> set[str]:
    return set(re.findall(r"\w+", os.environ.get(DECLARED, "")))


def declare(variables: Iterable[str]) -> None:
    if new := set(variables) - _declared():
        os.environ[DECLARED] = ",".join(sorted(_declared() | new))


def declare_those_in(unresolved: Any, key: str = "") -> None:
    """Declare each variable that a config reads, if it holds a secret or it or its setting is named so."""
    if isinstance(unresolved, dict):
        for name, item in unresolved.items():
            declare_those_in(item, str(name))
    elif isinstance(unresolved, list):
        for item in unresolved:
            declare_those_in(item, key)
    elif isinstance(unresolved, str):
        for name in re.findall(r"\$\{\s*oc\.env\s*:\s*['\"]?(\w+)", unresolved):
            value = os.environ.get(name, "")
            in_uri = unresolved.replace(f"${{oc.env:{name}}}", "\0")
            is_credential = _stripped(value) != value or _stripped(in_uri).count("\0") < in_uri.count("\0")
            if is_credential or _SECRET_NAME.search(name) or _SECRET_NAME.search(key):
                declare([name])


def _secrets() -> dict[str, str]:
    """The variable of each secret value."""
    named = (name for name in sorted(os.environ) if name != DECLARED and _SECRET_NAME.search(name))
    found = [name for name in named if len(os.environ[name]) >= _SHORTEST_UNDECLARED and name.isidentifier()]
    return {os.environ[name]: name for name in (*found, *sorted(_declared())) if os.environ.get(name)}


def _replaced(value: Any, secrets: dict[str, str]) -> Any:
    if not secrets:
        return value
    forms = (
        re.escape(text)
        if len(text) >= _SHORTEST_INSIDE_A_WORD
        else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(secrets, key=len, reverse=True)
    )
    pattern = re.compile("|".join([REFERENCE.pattern, *forms]))
    return each_text(
        value, lambda text: pattern.sub(lambda m: m[0] if m[1] else f"${{oc.env:{secrets[m[0]]}}}", text)
    )


def _stripped(text: str, instead: Callable[[re.Match[str]], str] | str = "") -> str:
    return _QUERY_SECRET.sub(instead, _USER_INFO.sub(instead, text)) if "://" in text else text


def conceal(value: Any) -> Any:
    """`value` with each secret of the environment as `${oc.env:NAME}`, from which it can be put back."""
    return _replaced(value, _secrets())


def variables_in(concealed: Any) -> set[str]:
    return {name for text in texts(concealed) for name in REFERENCE.findall(text)}


def secrets_in(value: Any) -> dict[str, str]:
    """The variables that another machine needs in order to conceal `value`."""
    return {name: os.environ[name] for name in variables_in(conceal(value)) if name in os.environ}


def conceal_uri(uri: str) -> str:
    """As `conceal`, and without the credentials that the environment does not hold."""
    return _stripped(conceal(uri), lambda found: found[0] * bool(_CONCEALED_CREDENTIAL.fullmatch(found[0])))


def redact(value: Any) -> Any:
    """`value` with no secret of the environment, and no user name, password or token in any URI in it."""
    # Error messages show a value in these forms too.
    forms = {
        form: name
        for text, name in _secrets().items()
        for form in (quote(os.fsencode(text), ""), repr(text)[1:-1], text)
    }
    return _replaced(each_text(value, _stripped), forms)
