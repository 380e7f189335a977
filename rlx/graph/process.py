"""A graph with its logs, its Python files and its networks: all of a simulator but the weights."""

import dataclasses
import functools
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from rlx.core import formats, registry
from rlx.core.errors import Damaged, InputError, describe
from rlx.graph import checks, functions, reading
from rlx.graph.loading import load_logs
from rlx.graph.logs import Logs
from rlx.graph.spec import Graph
from rlx.graph.windows import Recording
from rlx.io import own_code
from rlx.io.run_folder import write_atomically
from rlx.nn.inputs import Features
from rlx.nn.network import Network

FORMAT = 1
FOLDER = "simulator"
"""Where a run keeps its own copy."""
_GRAPH, _LOGS, _ENDS = "graph.json", "logs.safetensors", "#ends"


def is_stored(folder: Path) -> bool:
    return (folder / _GRAPH).is_file()


def read_json(path: Path) -> dict[str, Any]:
    return formats.read_json(path, FORMAT)


def read_arrays(path: Path) -> dict[str, Any]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise Damaged(path) from error


def imported_from(folder: Path) -> dict[str, bytes]:
    """The modules in `folder` that have been imported, as by a user's file beside them."""
    names = (f"{name}.py" for name in sys.modules if "." not in name)
    files = (folder.absolute() / name for name in names)
    return {f.name: f.read_bytes() for f in files if getattr(sys.modules[f.stem], "__file__", None) == str(f)}


def save_code(code: Mapping[str, bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in code.items():
        own_code.trust(content)
        write_atomically(folder / name, content)


@dataclass(frozen=True, eq=False)
class Process:
    graph: Graph
    logs: Logs
    experts: Mapping[str, Any]
    customs: Mapping[str, type]
    """The network classes of the graph's `custom_nodes`."""
    code: Mapping[str, bytes]
    """The files that those two came from, by name."""

    @classmethod
    def of(cls, graph: Graph, logs: Logs, folder: Path) -> Self:
        """With the Python files that lie in `folder`."""
        files = functions.code_files(graph, folder)
        customs = {}
        for name, node in graph.nodes.items():
            if node.custom:
                stem, _, class_name = node.custom.rpartition(".")
                found = getattr(functions.load_file(files[stem]), class_name, None)
                if not (isinstance(found, type) and issubclass(found, Network)):
                    raise InputError(
                        f"custom_nodes.{name}: {node.custom} must be a subclass of rlx.nn.Network, not of "
                        "REVIVE's "
                        "classes. `rlx new network NAME` writes one to start from."
                    )
                customs[name] = found
        experts, code = (
            functions.load_experts(graph, folder, logs),
            {f.name: f.read_bytes() for f in files.values()},
        )
        return cls(graph, logs, experts, customs, code and imported_from(folder) | code)

    @classmethod
    def read(cls, graph_file: Path, data: Sequence[Path]) -> Self:
        """The user's own files, checked against each other."""
        graph = reading.read_graph(graph_file)
        process = cls.of(graph, load_logs(graph, data), graph_file.parent)
        checks.check(graph, process.logs, process.experts)
        return process

    @classmethod
    def load(cls, folder: Path, trust: bool = False) -> Self:
        """What `save` wrote. It may be a stranger's, so its Python must be known or trusted."""
        own_code.check_carried(folder / "code", trust)
        graph = reading.from_json(read_json(folder / _GRAPH)["graph"])
        arrays = read_arrays(folder / _LOGS)
        return cls.of(graph, Logs(arrays, arrays.pop(_ENDS)), folder / "code")

    def save(self, folder: Path) -> None:
        save_code(self.code, folder / "code")
        write_atomically(
            folder / _LOGS, save({k: v.copy() for k, v in self.logs.values.items()} | {_ENDS: self.logs.ends})
        )
        write_atomically(
            folder / _GRAPH, json.dumps({"format": FORMAT, "graph": reading.to_json(self.graph)}).encode()
        )

    @functools.cached_property
    def recording(self) -> Recording:
        return Recording(self.graph, self.logs)

    def network(self, settings: Mapping[str, Mapping[str, Any]], node: str, features: Features) -> Network:
        """A node's network, from the plain settings under its name in `settings`, or else under ``""``."""
        given = dict(settings.get(node, settings[""]))
        target = str(given.pop("_target_", ""))
        cls: Any = self.customs.get(node) or registry.lookup("network", target)
        if node in self.customs:  # It takes those of the run's network settings that it knows.
            known = {field.name for field in dataclasses.fields(cls.Config)}
            given = {key: value for key, value in given.items() if key in known}
        try:
            return cls(TypeAdapter(cls.Config).validate_python(given), features)
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            raise InputError(f"The network settings of the node '{node}' are wrong. {problems}.") from None
        except InputError as error:
            raise InputError(f"In the node '{node}': {describe(error)}") from error
