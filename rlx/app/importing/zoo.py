"""Reading RL Baselines3 Zoo's files. The Zoo evaluates Python found in them; here it is only parsed."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rlx.core.errors import InputError
from rlx.core.yaml_files import read_yaml

_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")


class _Loader(yaml.SafeLoader):
    """A Zoo run's files have Python tags. They become plain data, and nothing that they name is imported."""

    def tagged(self, suffix: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            return dict(items[0]) if suffix.endswith("OrderedDict") else items
        return suffix.partition(":")[2]


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _Loader.tagged)


def read(path: Path) -> dict[str, Any]:
    return read_yaml(path, lambda text: yaml.load(text, _Loader))[1]


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]) if all(each.arg for each in node.keywords):
            return {each.arg: _value(each.value) for each in node.keywords}
        case ast.Dict() if all(node.keys):
            return {
                _value(key): _value(item) for key, item in zip(node.keys, node.values, strict=True) if key
            }
        case ast.List() | ast.Tuple():
            return [_value(item) for item in node.elts]
        case ast.Name() | ast.Attribute():
            return ast.unparse(node)
    try:
        return ast.literal_eval(node)
    except ValueError:
        return node  # Not plain data, so its setting will be named as one that is not carried over.


def parse_python(value: Any) -> Any:
    """Text such as `dict(net_arch=[64], activation_fn=nn.ReLU)` as data, with classes as their names."""
    if not isinstance(value, str):
        return value
    try:
        return _value(ast.parse(value.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError, RecursionError):
        return value


@dataclass(frozen=True)
class ZooRun:
    """What lies beside a model that the Zoo trained or published. All is empty for any other."""

    settings: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    statistics: Path | None = None

    @classmethod
    def beside(cls, model: Path) -> "ZooRun":
        """The Zoo keeps them in a folder named after the env, or, on the Hub, next to the model."""
        homes = [path.parent for path in (*model.parent.glob("args.yml"), *model.parent.glob("*/args.yml"))]
        homes = [home for home in homes if home.name == model.stem] or homes
        if len(homes) != 1 or not (homes[0] / "config.yml").is_file():
            return cls()
        [home] = homes
        own = model.with_name(model.stem.replace("rl_model_", "rl_model_vecnormalize_") + ".pkl")
        found = [path for path in (own, *(home / name for name in _STATISTICS)) if path.is_file()]
        return cls(read(home / "config.yml"), read(home / "args.yml"), next(iter(found), None))


def find_model(path: Path) -> Path:
    """A model file; in a Zoo run's folder, the one that training ended with."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"There is no file {path}. Give a model's .zip, or a Zoo hyperparameter .yml.")
    every = sorted(path.glob("*.zip"))
    final = [file for file in every if not file.stem.startswith(("best_model", "rl_model_"))] or every
    if len(final) != 1:
        listed = ", ".join(file.name for file in every) or "no .zip file"
        raise InputError(f"{path} holds {listed}. Name the model's file.")
    return final[0]
