"""Reading a user's YAML file, whatever it holds."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from rlx.core.errors import InputError

_MOST_BYTES = 1 << 20
_MOST_VALUES = 50_000


def _count_values(node: yaml.Node | None, left: int) -> int:
    """How much of the allowance is left once aliases are expanded; negative when it runs out."""
    stack = [node]
    while stack and left >= 0:
        node, left = stack.pop(), left - 1
        if isinstance(node, yaml.CollectionNode):
            stack += [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else node.value
    return left


def read_yaml(path: Path, parse: Callable[[str], Any]) -> tuple[str, Any]:
    """A file's text, and the mapping that `parse` makes of it."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is larger than 1 MB")
        text = path.read_text(encoding="utf-8-sig")
        if _count_values(yaml.compose(text, yaml.SafeLoader), _MOST_VALUES) < 0:
            raise ValueError(f"it expands to more than {_MOST_VALUES:,} values")
        content = parse(text)
        if not isinstance(content, Mapping):
            raise ValueError("it must hold `key: value` lines")
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        mend = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{path}{line}: {error.problem}.{mend}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    return text, content
