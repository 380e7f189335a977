"""A fitted graph: stepping it, storing it, and carrying its nodes over."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.torch import save
from torch import Tensor

from rlx.core.errors import InputError, suggest
from rlx.core.spaces import Arrays
from rlx.graph import process as stored_as
from rlx.graph.coding import Prediction
from rlx.graph.model import Drawing, GraphModel, Shape
from rlx.graph.nodes import STEP, TRAJECTORY
from rlx.graph.process import Process
from rlx.graph.wiring import STARTED, past_key
from rlx.io import own_code
from rlx.io.run_folder import RunFolder, write_atomically
from rlx.nn.inputs import Tensors
from rlx.ops.noise import Noise

if TYPE_CHECKING:
    import gymnasium

Members = Literal["all", "first", "second"]
"""The members that were fitted on the first half of the logs, on the second, or both."""
_MODEL, _WEIGHTS = "model.json", "weights.safetensors"


class Simulator:
    """Arrays are in raw units, `[batch, width]`, by node name."""

    def __init__(self, process: Process, networks: Mapping[str, Mapping[str, Any]], shape: Shape) -> None:
        """An unfitted one. `networks` is as for `Process.network`."""
        self.process, self.networks, self.shape = process, networks, shape
        self.graph, self.logs = process.graph, process.logs
        for name in networks.keys() - {
            "",
            *(learned := [k for k, n in self.graph.nodes.items() if n.learned]),
        }:
            raise InputError(
                f"agent.networks names '{name}', which is not a learned node. {suggest(name, learned)}"
            )
        make = functools.partial(process.network, networks)
        self.model = GraphModel(self.graph, self.logs, process.experts, make, shape)
        self.latent = [name for name, node in self.model.learned.items() if node.latent]
        self.unfitted: list[str] = []
        """Learned nodes that came with another graph file, and that a controller must stand in for."""
        self.files: list[Path] = []
        """Those that tell it from another fit, if it was loaded."""
        self.members = functools.cache(lambda which: self.model.only(self.span(which)).cpu())

    def span(self, which: Members) -> slice:
        half = self.shape.members // 2
        return {"all": slice(None), "first": slice(half), "second": slice(half, None)}[which]

    def metadata(self, names: Sequence[str]) -> dict[str, Any]:
        """What an exported file says of these nodes."""
        columns = {
            name: [dataclasses.asdict(column) for column in self.graph.nodes[name].columns] for name in names
        }
        return {"nodes": columns, "period": self.graph.data.get("period")}

    @classmethod
    def load(cls, run: str | Path, trust: bool = False) -> Self:
        """That of a finished fit, or of a controller's run: a folder, an MLflow run id, or `latest`."""
        folder = (
            Path(run) if stored_as.is_stored(Path(run)) else RunFolder.find(str(run)).path / stored_as.FOLDER
        )
        if not (folder / _MODEL).is_file():
            mend = "Finish it with `rlx resume`." if folder.is_dir() else "Give the run of an `rlx fit`."
            raise InputError(f"{folder.parent} holds no fitted simulator. {mend}")
        stored = stored_as.read_json(folder / _MODEL)
        for settings in () if trust else stored["networks"].values():
            own_code.check_named_module(RunFolder(folder), str(settings.get("_target_")).rpartition(".")[0])
        if (owner := RunFolder(folder.parent)).summary_file.is_file():
            own_code.use_stored(owner, trust)
        with torch.random.fork_rng([]):
            simulator = cls(Process.load(folder, trust), stored["networks"], Shape(**stored["shape"]))
        weights = {name: torch.from_numpy(v) for name, v in stored_as.read_arrays(folder / _WEIGHTS).items()}
        try:
            simulator.model.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(
                f"The weights in {folder} do not fit its networks. Has a plugin of yours changed?"
            ) from error
        simulator.unfitted = stored["unfitted"]
        simulator.files = [folder / _WEIGHTS, *(folder / "code" / name for name in simulator.process.code)]
        return simulator

    def save_model(self, folder: Path) -> None:
        """Write what `process.save` does not."""
        weights = {
            name: tensor.detach().cpu().clone().contiguous()
            for name, tensor in self.model.state_dict().items()
        }
        write_atomically(folder / _WEIGHTS, save(weights))
        facts = {"networks": self.networks, "shape": vars(self.shape), "unfitted": self.unfitted}
        write_atomically(folder / _MODEL, json.dumps({"format": stored_as.FORMAT} | facts, indent=2).encode())

    def carry_over(self, earlier: "Simulator") -> list[str]:
        """Take the learned nodes with the same name, inputs, columns and network. Gives their names."""

        def signature(simulator: Simulator, name: str) -> object:
            graph, node = simulator.graph, simulator.model.learned[name]
            shapes = {key: tensor.shape for key, tensor in node.state_dict().items()}
            network = simulator.networks.get(name, simulator.networks[""]), graph.nodes[name].custom
            columns = [graph.columns(each) for each in (name, *node.inputs)]
            return (
                node.inputs,
                [graph.histories.get(each) for each in node.inputs],
                columns,
                node.base,
                shapes,
                network,
            )

        theirs = {name: node for name, node in earlier.model.learned.items() if name not in earlier.unfitted}
        same = [
            name
            for name in self.model.learned
            if name in theirs and signature(self, name) == signature(earlier, name)
        ]
        for name in same:
            self.model.learned[name].load_state_dict(theirs[name].state_dict())
        return same

    def _tensors(self, arrays: Mapping[str, ArrayLike]) -> Tensors:
        """As `[batch, 1, width]`. A history that is given whole becomes its past and its present."""
        graph, tensors = self.graph, {}
        for name, given in arrays.items():
            tensor = torch.tensor(np.asarray(given), dtype=torch.float32)
            if not name.startswith("#"):
                if name not in graph.nodes and name not in graph.histories:
                    raise InputError(f"The graph has no node '{name}'. {suggest(name, graph.nodes)}")
                history = graph.histories.get(name)
                width = (
                    graph.nodes[history.node].width * history.frames if history else graph.nodes[name].width
                )
                if tensor.ndim != 2 or tensor.shape[1] != width:
                    raise InputError(
                        f"'{name}' must have the shape [batch, {width}], not {list(tensor.shape)}."
                    )
                if history:
                    name, tensor = past_key(name), tensor[:, : -graph.nodes[history.node].width]
            tensors[name] = tensor[:, None]
        return tensors

    def _begun(self, model: GraphModel, values: Tensors) -> Tensors:
        """`values`, with what was left out of the first step filled in."""
        graph, batch = self.graph, len(next(iter(values.values())))
        blank = self._tensors(
            self.process.recording.start(np.zeros(batch, int))
            | {STEP: np.zeros((batch, 1)), TRAJECTORY: np.zeros((batch, 1))}
        )
        for name in (*graph.states, *graph.externals):
            if name not in values and name in self.logs.values:
                raise InputError(f"A step needs a value for '{name}', which the graph does not work out.")
        padding = blank | values | {STARTED: torch.zeros(batch, 1, 1)}
        for name in model.wiring.remembered:
            blank[past_key(name)] = model.wiring.past(padding, name)
        return blank | model.blank_memory(batch) | values

    @torch.inference_mode()
    def rollout(
        self,
        start: Mapping[str, ArrayLike],
        steps: int,
        given: Mapping[str, ArrayLike] | None = None,
        seed: int | None = None,
        members: Members = "all",
    ) -> Arrays:
        """Every node over `steps` steps, as `[steps, batch, width]`.

        `start` has the states, and any whole `ts_` history; one that is left out is padded. `given` has the
        external factors and any node to overrule, as `[steps, batch, width]` or as one `[batch, width]` for
        all steps. With a `seed`, each row follows one member and is sampled; else the members' mean is taken.
        """
        model, seen = self.members(members), []
        series = {name: np.asarray(values) for name, values in (given or {}).items()}
        for name in self.unfitted:
            if name not in series:
                raise InputError(f"'{name}' was never fitted, so a rollout must be given its values.")
        if short := [name for name, values in series.items() if values.ndim == 3 and len(values) < steps]:
            raise InputError(f"'{short[0]}' is given for fewer than {steps} steps.")
        values, drawing = self._tensors(start), Drawing(latent=self.latent)
        for step in range(steps):
            values |= self._tensors({name: v[step] if v.ndim == 3 else v for name, v in series.items()})
            if step == 0:
                values = self._begun(model, values)
                if seed is not None:
                    generator = torch.Generator().manual_seed(seed)
                    picks = torch.randint(model.members, (len(values[STEP]), 1, 1), generator=generator)
                    drawing = Drawing(
                        picks == torch.arange(model.members)[:, None], Noise(generator), self.latent
                    )
            model.evaluate(values, [name for name in model.computed if name not in values], drawing)
            seen.append({name: drawing.pick(values[name])[:, 0].numpy() for name in self.graph.nodes})
            values = model.wiring.carried(values) | {STEP: values[STEP] + 1, TRAJECTORY: values[TRAJECTORY]}
        return {name: np.stack([each[name] for each in seen]) for name in self.graph.nodes}

    def step(
        self, values: Mapping[str, ArrayLike], seed: int | None = None, members: Members = "all"
    ) -> Arrays:
        """Every node at one step, from the leaves and any other nodes in `values`."""
        return {name: series[0] for name, series in self.rollout({}, 1, values, seed, members).items()}

    def from_logs(
        self, rows: np.ndarray, steps: int, replayed: Sequence[str] = (), recording: Any = None
    ) -> tuple[Arrays, Arrays]:
        """The `start` and `given` of a rollout from logged rows, with the externals and `replayed` as logged.

        Past a trajectory's end they hold their last value.
        """
        recording = recording or self.process.recording
        logs = recording.filled
        later = np.minimum(rows + np.arange(steps)[:, None], logs.ends[logs.trajectory(rows)] - 1)
        given = {name: logs.values[name][later] for name in (*self.graph.externals, *replayed)}
        return recording.start(rows) | recording.clock(rows), given

    def at_rows(self, rows: np.ndarray, recording: Any = None) -> Arrays:
        """Every node at logged rows. Those that have no data are worked out."""
        logged = (recording or self.process.recording).logs.values
        start, given = self.from_logs(rows, 1, list(logged), recording)
        return {name: series[0] for name, series in self.rollout(start, 1, given).items()}

    @torch.inference_mode()
    def one_step(
        self, rows: np.ndarray, members: Members, seed: int = 0, recording: Any = None
    ) -> dict[str, Arrays]:
        """Each computed node at logged rows, from logged inputs: its `mean`, a `sample`, and for a learned
        node with data, each column's `log_prob` of the logged value in raw units."""
        recording, model = recording or self.process.recording, self.members(members)
        logged = self._tensors({name: values[rows] for name, values in recording.filled.values.items()})
        start, given = self.from_logs(rows, 1, (), recording)
        values = self._begun(model, self._tensors(start | {name: v[0] for name, v in given.items()}))
        member = (torch.arange(len(rows)) % model.members)[:, None, None] == torch.arange(model.members)[
            :, None
        ]
        mean = Drawing(latent=self.latent)
        drawn = Drawing(member, Noise(torch.Generator().manual_seed(seed)), self.latent)
        found: dict[str, Arrays] = {"mean": {}, "sample": {}, "log_prob": {}, "spread": {}}

        def settle(name: str, result: Prediction | Tensor) -> Tensor:
            value = mean(name, result)
            found["mean"][name], found["sample"][name] = (
                way.pick(each)[:, 0].numpy() for way, each in ((mean, value), (drawn, drawn(name, result)))
            )
            if isinstance(result, Prediction) and name in logged:
                decoder = result.decoder
                density = decoder.fitted & ~decoder.is_category & (decoder.limits.pitch == 0)
                pooled = result.log_prob(logged[name]).logsumexp(1) - np.log(model.members)
                found["log_prob"][name] = (pooled - decoder.spread.log() * density).numpy()
                found["spread"][name] = mean.spreads[name].numpy()
            return logged.get(name, value)

        model.evaluate(values, model.computed, settle)
        return found

    def as_env(self, control: str | Sequence[str], reward: str | Path, **settings: Any) -> "gymnasium.Env":
        """A plain Gymnasium env. `settings` are those of `env=graph`, such as `horizon`."""
        from rlx.graph.plain_env import PlainEnv

        return PlainEnv(self, control, reward, settings)
