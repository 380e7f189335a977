"""Reading a user's YAML file, whatever it holds."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from rlx.core.errors import InputError

MOST_DEPTH = 32
_MOST_BYTES = 1 << 20
_MOST_VALUES = 50_000
# YAML takes one for a letter, so that `lr: 1` can silently become a single word.
_NO_BREAK_SPACE = re.compile(r" *(-|(- +)?[\w./ -]+:)?\xa0")


def _check_keys(node: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(problem="a key must be a name", problem_mark=node.start_mark)
        if key.value in lines:
            problem = f"'{key.value}' is given twice, here and in line {lines[key.value]}. Keep one"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        lines[key.value] = key.start_mark.line + 1


def _check_expanded(top: yaml.Node) -> None:
    """Walk the file as it would be with its aliases expanded, and stop at the first limit."""
    stack, values, characters = [(top, 0)], 0, 0
    while stack:
        node, depth = stack.pop()
        values += 1
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            characters += sum(len(key.value) for key, _ in node.value)
            stack += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            stack += [(value, depth + 1) for value in node.value]
        else:
            characters += len(node.value)
        if values > _MOST_VALUES or characters > _MOST_BYTES or depth > MOST_DEPTH:
            raise ValueError(f"it expands to more than {_MOST_VALUES:,} values, 1 MB or {MOST_DEPTH} levels")


def read_yaml(path: Path, parse: Callable[[str], Any], may_be_empty: bool = False) -> tuple[str, Any]:
    """A file's text, and the mapping that `parse` makes of it."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is larger than 1 MB")
        text = path.read_text(encoding="utf-8-sig")
        for number, line in enumerate(text.split("\n"), 1):
            if _NO_BREAK_SPACE.match(line):
                raise InputError(
                    f"{path}, line {number} has a no-break space. Type a plain one in its place."
                )
        top = yaml.compose(text, yaml.SafeLoader)
        if top is not None and top.tag != "tag:yaml.org,2002:null":
            _check_expanded(top)
        elif not may_be_empty:
            raise InputError(f"{path} is empty. Give it `key: value` lines, or {{}} if it is to set nothing.")
        content = parse(text)
        if not isinstance(content, Mapping):
            raise ValueError("it must hold `key: value` lines")
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        mend = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        if error.context_mark and error.problem_mark and error.context_mark.line < error.problem_mark.line:
            mend += f" The cause may be as early as line {error.context_mark.line + 1}."
        raise InputError(f"{path}{line}: {error.problem}.{mend}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError:
        raise InputError(f"{path} cannot be read: it has more than {MOST_DEPTH} levels.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except Exception as error:
        raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}.") from error
    return text, content
