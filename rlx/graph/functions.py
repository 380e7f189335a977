"""The user's Python beside a graph: expert functions, and the reward file."""

import hashlib
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rlx.core.errors import InputError, describe, suggest
from rlx.core.spaces import Arrays
from rlx.graph.logs import Logs
from rlx.graph.spec import Graph

if TYPE_CHECKING:
    from torch import Tensor

Tensors = Mapping[str, "Tensor"]
_TRIAL_ROWS = 7
_LEAVING_TORCH = {"numpy", "__array__", "tolist", "item", "__float__"}


def load_file(path: Path) -> ModuleType:
    """Run a file as a module with a private name. It may import the files beside it."""
    if not path.is_file():
        raise InputError(f"There is no Python file at {path}.")
    path = path.absolute()
    module = ModuleType(f"_rlx_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    search_path, sys.path = sys.path, [*sys.path, str(path.parent)]
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}.") from error
    except (Exception, SystemExit) as error:
        theirs = isinstance(error, ModuleNotFoundError) and str(error.name).startswith("revive")
        mend = " rlx does not run REVIVE's classes: a custom node is an rlx network plugin." if theirs else ""
        raise InputError(f"{path} cannot be run: {describe(error)}.{mend}") from error
    finally:
        sys.dont_write_bytecode, sys.path = writes_none, search_path
    return module


def code_files(graph: Graph, folder: Path) -> dict[str, Path]:
    """The files of the expert functions and custom nodes, by stem."""
    files = {}
    for node in graph.nodes.values():
        if code := node.function or node.custom:
            stem = code.rpartition(".")[0]
            files[stem] = folder / f"{stem}.py"
            # A stored graph may be a stranger's, and only what lies in the folder has been checked.
            if files[stem].name != f"{stem}.py" or not files[stem].is_file():
                raise InputError(f"The node '{node.name}' needs {files[stem]}. Put it beside the graph file.")
    return files


class _Nodes(dict[str, Any]):
    """Hands out copies, so that a function which writes into its input changes nothing of ours."""

    def __init__(self, values: Mapping[str, Any], user: str) -> None:
        super().__init__(
            {name: v.copy() if isinstance(v, np.ndarray) else v.clone() for name, v in values.items()}
        )
        self.user = user

    def __missing__(self, name: str) -> Any:
        raise InputError(f"{self.user} reads '{name}', which it is not given. {suggest(str(name), self)}")


def _call(function: Callable[..., Any], user: str, values: Mapping[str, Any]) -> Any:
    try:
        return function(_Nodes(values, user))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{user} failed: {describe(error)}") from error


def _shaped(result: Any, user: str, values: Tensors, width: int) -> "Tensor":
    import torch

    if not isinstance(result, torch.Tensor):
        raise InputError(f"{user} must return a torch tensor, not {type(result).__name__}.")
    batch = next(iter(values.values())).shape[:-1]
    if width == 1 and result.ndim == len(batch):
        result = result.unsqueeze(-1)
    if result.shape != (*batch, width):
        raise InputError(f"{user} returns shape {list(result.shape)}, where it must be {[*batch, width]}.")
    return result


def _row_function(path: Path, names: tuple[str, str]) -> Callable[[Tensors], "Tensor"] | None:
    members = vars(load_file(path))
    if (name := next((name for name in names if callable(members.get(name))), None)) is None:
        return None
    function, user = members[name], f"{name} in {path}"
    return lambda values: _shaped(_call(function, user, values), user, values, 1).squeeze(-1)


def load_reward(path: Path) -> Callable[[Tensors], "Tensor"]:
    """From every node to float32 `[batch]`."""
    if (reward := _row_function(path, ("get_reward", "reward"))) is None:
        raise InputError(f"{path} must define get_reward(data), or reward(data).")
    return lambda values: reward(values).float()


def load_termination(path: Path) -> Callable[[Tensors], "Tensor"] | None:
    """From every node to bool `[batch]`, if the reward file says when an episode ends."""
    if (done := _row_function(path, ("get_done", "done"))) is None:
        return None
    return lambda values: done(values).bool()


@dataclass(frozen=True)
class Expert:
    """From a node's inputs to its value, all float32 `[batch, width]` in raw units."""

    function: Callable[..., Any]
    title: str
    inputs: tuple[str, ...]
    width: int
    differentiable: bool = True
    """If not, it goes through NumPy: it gives no gradient, and cannot be compiled or exported."""
    takes_tensors: bool = True

    def __call__(self, values: Tensors) -> "Tensor":
        import torch

        given = {name: values[name] for name in self.inputs}
        if self.differentiable:
            result = _call(self.function, self.title, given)
        else:
            plain = {name: each.detach().cpu() for name, each in given.items()}
            arrays = plain if self.takes_tensors else {name: each.numpy() for name, each in plain.items()}
            result = _call(self.function, self.title, arrays)
            if not isinstance(result, np.ndarray | torch.Tensor):
                raise InputError(f"{self.title} must return an array, not {type(result).__name__}.")
            result = torch.from_numpy(result.astype(np.float32)) if isinstance(result, np.ndarray) else result
            result = result.detach().to(given[self.inputs[0]].device)
        return _shaped(result, self.title, given, self.width).float()


def logged_inputs(graph: Graph, logs: Logs, node: str, rows: np.ndarray) -> Arrays:
    """A node's inputs at some rows, histories included, with NaN for what was not logged."""
    found = {}
    for name in graph.nodes[node].inputs or ():
        history, width = graph.histories.get(name), len(graph.columns(name))
        source = history.node if history else name
        if source not in logs.values:
            found[name] = np.full((len(rows), width), np.nan, np.float32)
        else:
            earlier = logs.past(source, rows, history.frames - 1 if history else 0)
            found[name] = np.hstack([earlier, logs.values[source][rows]])[:, :width]
    return found


def _examples(graph: Graph, logs: Logs | None, node: str) -> Arrays:
    """A few logged rows, with an allowed value wherever there is none."""
    rows = np.linspace(0, len(logs) - 1 if logs else 0, _TRIAL_ROWS).astype(np.int64)
    found = logged_inputs(graph, logs or Logs({}, np.array([1])), node, rows)
    for name, values in found.items():
        allowed = [
            each.values[0] if each.values else each.high or each.low or 1 for each in graph.columns(name)
        ]
        found[name] = np.where(np.isnan(values), np.array(allowed, np.float32), values)
    return found


def _tried(function: Callable[..., Any], title: str, width: int, examples: Arrays) -> Expert:
    """The function in the first way that it works: all in torch, on arrays, or on tensors through NumPy."""
    import torch

    called = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            called.add(getattr(func, "__name__", ""))
            return func(*args, **(kwargs or {}))

    tensors, errors = {name: torch.tensor(values) for name, values in examples.items()}, []
    for differentiable, takes_tensors in ((True, True), (False, False), (False, True)):
        expert = Expert(function, title, tuple(examples), width, differentiable, takes_tensors)
        try:
            with Watch(), warnings.catch_warnings(action="ignore"):
                expert(tensors)
        except InputError as error:
            errors.append(error)
            continue
        if not (differentiable and called & _LEAVING_TORCH):
            return expert
    # A function for one kind of array fails on the other for no fault of its own, so both are told.
    with_torch, with_numpy = str(errors[-1]), str(errors[-2])
    both = f"Given torch tensors, {with_torch}\nGiven NumPy arrays, {with_numpy}"
    raise InputError(with_torch if with_torch == with_numpy else both) from errors[0]


def load_experts(graph: Graph, folder: Path, logs: Logs | None) -> dict[str, Expert]:
    """The function of each node that has one. Without logs, it is tried on made-up rows."""
    files, modules, experts = code_files(graph, folder), {}, {}
    for name, node in graph.nodes.items():
        if node.function:
            stem, _, member = node.function.rpartition(".")
            if stem not in modules:
                modules[stem] = load_file(files[stem])
            functions = {key: each for key, each in vars(modules[stem]).items() if callable(each)}
            if member not in functions:
                mend = suggest(member, functions) if functions else "Define it there."
                raise InputError(f"{files[stem]} has no function '{member}' for the node '{name}'. {mend}")
            title = f"{node.function}, the function of the node '{name}',"
            experts[name] = _tried(functions[member], title, node.width, _examples(graph, logs, name))
    return experts
