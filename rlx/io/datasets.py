"""Minari datasets on this machine, as arrays of transitions. Nothing is ever downloaded."""

import contextlib
import functools
import hashlib
import itertools
import operator
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from rlx.core.errors import InputError, describe, require
from rlx.core.ram import usable_ram
from rlx.core.spaces import MASK, Arrays, Layout, Leaf, flat_mask
from rlx.io.run_folder import is_unused

_METADATA = "metadata.json"
# Rounding can leave a squashed action just past its bound.
_SLACK = 1e-5


def find(name: str) -> Path:
    """The `data` folder of the dataset that a folder or a local Minari id names."""
    # Minari's own function for this would create the folder.
    store = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    given = Path(name).expanduser()
    for folder in (given / "data", given, store / name / "data"):
        if os.path.isfile(folder / _METADATA):  # noqa: PTH113  (Path's raises on a long name)
            return folder
    raise InputError(
        f"dataset={name} is neither a Minari dataset's folder nor an id in {store}. "
        "Make one with `rlx record RUN`, or fetch one with `minari download ID`."
    )


def fingerprint(name: str) -> str:
    """A hash of the dataset's episodes, wherever it lies."""
    digest = hashlib.sha256()
    for path in sorted(find(name).rglob("*")):
        if path.is_file() and path.name != _METADATA and not path.name.startswith("."):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _form(leaf: Leaf) -> str:
    """What must agree between a dataset and an env. A Box's bounds and a float's width need not."""
    if leaf.kind == "box":
        return f"box {leaf.shape} of {'float' if leaf.dtype.kind == 'f' else leaf.dtype}"
    return f"{leaf.kind} {leaf.shape} from {leaf.low.tolist()} to {leaf.high.tolist()}"


def _check_fit(found: dict[str, Leaf], wanted: Iterable[Leaf]) -> None:
    for leaf in wanted:
        if leaf.name not in found:
            raise InputError(f"it has no '{leaf.name}', only {', '.join(found)}. Use the env that made it.")
        if _form(found[leaf.name]) != _form(leaf):
            raise InputError(
                f"its '{leaf.name}' is a {_form(found[leaf.name])}, and the env's a {_form(leaf)}. "
                "Use the env and the preprocessing that made it."
            )


def _shaped(values: Any, name: str, rows: int, shape: tuple[int, ...] = ()) -> np.ndarray:
    values = np.asarray(values)
    if len(values) != rows:
        raise InputError(f"'{name}' has {len(values)} rows where {rows} belong")
    if not np.isfinite(values).all():
        raise InputError(f"'{name}' holds a NaN or an infinity")
    return values.reshape(rows, *shape)


def _within(values: np.ndarray, leaf: Leaf) -> np.ndarray:
    clipped = np.clip(values if leaf.dtype.kind == "f" else np.rint(values), leaf.low, leaf.high)
    if (outside := ~np.isclose(values, clipped, rtol=_SLACK * (leaf.dtype.kind == "f"), atol=_SLACK)).any():
        raise InputError(f"'{leaf.name}' holds {values[outside][0]}, which is outside the env's space")
    return clipped


def _with_tuples(node: Any) -> Any:
    """Minari gives a tuple in an info back as a dict."""
    if not isinstance(node, dict):
        return node
    if "_index_0" in node:
        return tuple(_with_tuples(node[f"_index_{place}"]) for place in range(len(node)))
    return {key: _with_tuples(child) for key, child in node.items()}


def _masks(episode: dict[str, Any], key: str, leaf: Leaf, actions: Layout) -> np.ndarray:
    """Envs give theirs in a Dict observation or in the info, and so do datasets. `write` uses `MASK`."""
    rows = len(episode["rewards"]) + 1
    for name, part in itertools.product((key, MASK), (episode["observations"], episode["infos"])):
        if isinstance(part, dict) and name in part:
            try:
                return flat_mask(_with_tuples(part[name]), actions.space, (rows,)).reshape(rows, leaf.size)
            except ValueError:
                raise InputError(f"'{name}' does not hold {leaf.size} entries for each observation") from None
    return np.ones((rows, leaf.size), np.int8)


def _check_allowed(arrays: Arrays, actions: Layout) -> None:
    """The loss for imitating an action that the policy cannot take would swamp all others."""
    steps, end = np.arange(len(arrays[MASK])), 0
    for leaf in (leaf for leaf in actions if leaf.categorical):
        taken = arrays[f"env.{leaf.name}"]
        columns = (taken - leaf.low).reshape(len(steps), leaf.size).astype(int).T
        for chosen, count in zip(columns, leaf.choices, strict=True):
            allowed, end = arrays[MASK][:, end : end + count] > 0, end + count
            for step in np.flatnonzero(allowed.any(1) & ~allowed[steps, chosen]):
                value = taken[step].astype(int).tolist()
                raise InputError(f"'{leaf.name}' is {value} at step {step}, which that step's mask forbids")


def _transitions(
    episode: dict[str, Any], found: dict[str, Leaf], observations: Layout, actions: Layout, mask_key: str
) -> Arrays:
    count = len(episode["rewards"])

    def column(side: str, leaf: Leaf, rows: int) -> np.ndarray:
        values = functools.reduce(operator.getitem, found[leaf.name].path, episode[side])
        return _shaped(values, leaf.name, rows, leaf.shape)

    arrays: Arrays = {}
    for leaf in observations:
        if leaf.name == MASK:
            values = _masks(episode, mask_key, leaf, actions)
        else:
            values = column("observations", leaf, count + 1)
        values = values if leaf.kind == "box" else _within(values, leaf)
        arrays |= {leaf.name: values[:-1], f"next_{leaf.name}": values[1:]}
    arrays |= {f"env.{leaf.name}": _within(column("actions", leaf, count), leaf) for leaf in actions}
    if MASK in arrays:
        _check_allowed(arrays, actions)
    for name, key in (("reward", "rewards"), ("terminated", "terminations"), ("truncated", "truncations")):
        arrays[name] = _shaped(episode[key], key, count).copy()
    if count and not arrays["terminated"][-1]:
        arrays["truncated"][-1] = True
    return arrays


def _zeros(observations: Layout, actions: Layout, rows: int) -> Arrays:
    sides = {"": observations, "next_": observations, "env.": actions}
    arrays = {key + name: each for key, side in sides.items() for name, each in side.zeros(rows).items()}
    ends = {name: np.zeros(rows, bool) for name in ("terminated", "truncated")}
    return arrays | {"reward": np.zeros(rows, np.float32)} | ends


def _read(folder: Path, observations: Layout, actions: Layout, mask_key: str) -> Arrays:
    from minari.dataset.minari_storage import MinariStorage

    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        # Minari would find them by building the env that the file names, which can be any code.
        raise InputError(f"its {_METADATA} does not state its spaces. Save it again with a current Minari.")
    storage = MinariStorage.read(folder.absolute())
    layouts = Layout(storage.observation_space, "obs"), Layout(storage.action_space, "action")
    found = {leaf.name: leaf for layout in layouts for leaf in layout}
    _check_fit(found, (leaf for leaf in (*observations, *actions) if leaf.name != MASK))

    total = int(storage.total_steps)
    if total < 1:
        raise InputError("it is empty. Record some episodes.")
    needed = total * sum(values.nbytes for values in _zeros(observations, actions, 1).values())
    if needed > (memory := usable_ram()):
        raise InputError(
            f"its {total:,} steps need {needed / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB "
            "of memory. Use fewer episodes."
        )
    arrays, end = _zeros(observations, actions, total), 0
    for episode in storage.get_episodes(range(storage.total_episodes)):
        start, end = end, end + len(episode["rewards"])
        if end > total:
            break
        try:
            for name, values in _transitions(episode, found, observations, actions, mask_key).items():
                arrays[name][start:end] = values
        except InputError as error:
            raise InputError(f"in episode {episode['id']}, {error}. Mend or drop that episode.") from None
    if end != total:
        raise ValueError(f"its episodes do not add up to the {total:,} steps that {_METADATA} states")
    return arrays


def read(name: str, observations: Layout, actions: Layout, mask_key: str = MASK) -> Arrays:
    """All episodes end to end, as `[rows, ...]` arrays.

    They are the observation leaves, the same with `next_` in front, the action leaves with `env.` in front,
    `reward`, `terminated` and `truncated`. An episode's last row has one of those two.
    """
    require("minari", "minari", "A dataset")
    folder = find(name)
    try:
        return _read(folder, observations, actions, mask_key)
    except InputError as error:
        raise InputError(f"dataset={name} cannot be used: {error}") from None
    except Exception as error:
        raise InputError(
            f"dataset={name} cannot be read: {describe(error)}. If it is damaged, restore it from a copy."
        ) from error


def _nested(layout: Layout, arrays: Arrays) -> Any:
    """The arrays in the containers of the layout's space."""
    nested: Any = create_empty_array(layout.space, len(arrays[layout.leaves[0].name]))
    for leaf in layout:
        functools.reduce(operator.getitem, leaf.path, nested)[...] = arrays[leaf.name]
    return nested


def _dataset_id(folder: Path) -> str:
    name = re.sub(r"[^-\w]+", "_", folder.resolve().name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"


def write(
    path: Path, episodes: Iterable[Arrays], observations: Layout, actions: Layout, metadata: dict[str, Any]
) -> None:
    """Make a new dataset in the folder `path`, from episodes in the form that `read` gives."""
    require("minari", "minari", "A dataset")
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    if not is_unused(path):
        raise InputError(f"{path} already exists and is not an empty folder. Choose another with -o.")
    masked = any(leaf.name == MASK for leaf in observations)
    seen = Layout(observations.space["obs"], "obs") if masked else observations  # type: ignore[index]
    if any(not isinstance(key, int) and "/" in key for leaf in (*seen, *actions) for key in leaf.path):
        raise InputError("A dataset cannot hold a space with '/' in a key. Rename that key in the env.")

    def buffer(episode: Arrays) -> Any:
        names = [leaf.name for leaf in observations]
        states = {name: np.concatenate([episode[name], episode[f"next_{name}"][-1:]]) for name in names}
        return EpisodeBuffer(
            observations=_nested(seen, states),
            actions=_nested(actions, {leaf.name: episode[f"env.{leaf.name}"] for leaf in actions}),
            rewards=list(episode["reward"]),
            terminations=list(episode["terminated"]),
            truncations=list(episode["truncated"]),
            infos={MASK: states[MASK]} if masked else {},
        )

    partial, is_new = path.absolute() / ".partial", not path.exists()  # Minari fails on a relative path.
    try:
        partial.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another folder.") from error
    try:
        storage = MinariStorage.new(partial, seen.space, actions.space, jpeg_encoding=False)
        own = {"dataset_id": _dataset_id(path), "minari_version": minari.__version__}
        storage.update_metadata(own | metadata)
        storage.update_episodes(map(buffer, episodes))
        partial.rename(path / "data")
    except BaseException:
        shutil.rmtree(partial)
        if is_new:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
