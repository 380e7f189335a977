import ast

import pytest
from helpers import ROOT

BELOW = {"core": set(), "ops": {"core"}, "nn": {"core", "ops"}}
BELOW |= {name: {"core", "ops", "nn"} for name in ("engine", "io", "plugins")}
BELOW["graph"] = {"core", "ops", "nn", "io"}
BELOW["plugins"] = BELOW["plugins"] | {"graph"}
BELOW["app"] = {"core", "ops", "nn", "engine", "io", "graph", "conf"}
ONLY_IN = {name: {"app"} for name in ("hydra", "omegaconf", "typer", "pydantic", "rich")}
ONLY_IN |= {name: {"io"} for name in ("mlflow", "onnx", "onnxruntime")}
ONLY_IN["pydantic"] = {"app", "graph"}
ONLY_IN["torch"] = BELOW.keys() - {"core"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module.split(".")


@pytest.mark.parametrize("layer", BELOW)
def test_imports_point_down(layer):
    files = list((ROOT / "plugins" if layer == "plugins" else ROOT / "rlx" / layer).rglob("*.py"))
    assert files
    for path in files:
        for top, *rest in imports(path):
            assert layer in ONLY_IN.get(top, {layer}), f"{path} imports {top}"
            if top == "rlx" and rest:
                assert rest[0] in BELOW[layer] | {layer}, f"{path} imports rlx.{rest[0]}"
                if layer == "plugins" and rest[0] != "plugins":
                    assert len(rest) == 1, f"{path} must use the public names of rlx.{rest[0]}"
