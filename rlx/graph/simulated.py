"""A simulator as an env, and a process's logs as what a fit runs on."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from gymnasium import spaces

from rlx.core.env import Env
from rlx.core.errors import InputError
from rlx.core.spaces import Arrays, Layout
from rlx.graph import functions, process, reading
from rlx.graph.config import GraphConfig, LogsConfig, listed
from rlx.graph.controls import Controller
from rlx.graph.process import Process
from rlx.graph.simulator import Simulator
from rlx.graph.spec import NEXT
from rlx.graph.world import GraphWorld
from rlx.io import own_code
from rlx.nn.policy import Policy
from rlx.nn.tensor_env import Running, TensorEnv

log = logging.getLogger(__name__)

_REWARD = Path(process.FOLDER, "reward", "reward.py")
_SAMPLED_ROWS, _MOST_CLONED_ROWS = 8192, 200_000
# An action's effect shows where it strays from what its inputs predict by this share of its spread.
_STRAY, _LEAST_STRAYING = 0.15, 0.04


class LoggedProcess(Env):
    """It takes no steps. Its spaces are the graph's leaves, and the nodes that are worked out from them."""

    def __init__(self, config: LogsConfig) -> None:
        super().__init__(config)
        graph = Path(config.graph).expanduser()
        data = [Path(name).expanduser() for name in listed(config.data)]
        self.process = Process.load(graph) if process.is_stored(graph) else Process.read(graph, data)
        if not process.is_stored(graph):
            self.files = [graph, *data, *(graph.parent / name for name in self.process.code)]
        self.id = f"{graph.resolve().parent.name}-{graph.stem}" if config.id == "logs" else config.id
        nodes = self.process.graph.nodes.values()
        sides: Any = (
            {n.name: spaces.Box(-np.inf, np.inf, (n.width,)) for n in nodes if (n.inputs is None) == leaves}
            for leaves in (True, False)
        )
        self.observations, self.actions = (
            Layout(spaces.Dict(side), root) for side, root in zip(sides, ("obs", "action"), strict=True)
        )

    @classmethod
    def reopened(cls, config: Any, run: Path, given: dict[str, Any]) -> LogsConfig:
        if not process.is_stored(folder := run / process.FOLDER):
            raise InputError(f"{folder} is damaged. Restore it from a copy of the run.")
        return dataclasses.replace(config, graph=str(folder))

    def store(self, run: Path) -> None:
        self.process.save(run / process.FOLDER)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError(
            "Logs take no steps. Fit them with `rlx fit`, and train in the result with env=graph."
        )

    reset = step = restore = state_dict = _refuse


def _regraphed(fitted: Simulator, file: Path) -> Simulator:
    """The simulator of another graph over the same logs, with the nodes that carry over."""
    stored = process.is_stored(file)
    graph = Process.load(file).graph if stored else reading.read_graph(file)
    code = file / "code" if stored else file.parent
    for name, node in graph.nodes.items():
        if name in fitted.logs.values and node.columns != fitted.graph.nodes[name].columns:
            raise InputError(f"In {file}, '{name}' has other columns than in the fit. Make them the same.")
        if name in graph.externals and name not in fitted.logs.values:
            raise InputError(f"In {file}, '{name}' is an external factor that the fit's logs do not have.")
    logs = dataclasses.replace(
        fitted.logs, values={k: v for k, v in fitted.logs.values.items() if k in graph.nodes}
    )
    networks = {
        name: each
        for name, each in fitted.networks.items()
        if not name or getattr(graph.nodes.get(name), "learned", False)
    }
    made = Simulator(Process.of(graph, logs, code), networks, fitted.shape)
    made.files = [*fitted.files, *[file] * (not stored), *(code / name for name in made.process.code)]
    carried = made.carry_over(fitted)
    made.unfitted = [name for name in made.model.learned if name not in carried]
    return made


def _straying(simulator: Simulator, name: str) -> float:
    """The share of rows in which the least varied column of a node is not what its inputs predict."""
    graph, recording = simulator.graph, simulator.process.recording
    rows = np.flatnonzero(recording.usable.get(name, recording.present[name]))
    rows = rows[:: 1 + len(rows) // _SAMPLED_ROWS]
    logged = simulator.logs.values[name][rows]
    if graph.nodes[name].inputs and name not in simulator.unfitted:
        predicted = simulator.one_step(rows, "all")["mean"][name]
    else:  # The fit took it for an external factor, so there is no model of it.
        others = [
            v[rows] for k, v in recording.filled.values.items() if k != name and graph.nodes[k].inputs is None
        ]
        design = np.hstack([*others, np.ones((len(rows), 1))])
        predicted = design @ np.linalg.lstsq(design, logged)[0]
    # No network follows a switch exactly, so it is taken to mean the nearest value that was ever logged.
    for column, levels in enumerate(map(np.unique, logged.T)):
        predicted[:, column] = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, predicted[:, column])]
    spread = logged.std(0)
    return float(((np.abs(logged - predicted) > _STRAY * spread) & (spread > 0)).mean(0).min())


class Simulated(TensorEnv):
    def __init__(self, config: GraphConfig, simulator: Simulator | None = None) -> None:
        super().__init__(config)
        self.config = config = dataclasses.replace(config, reward=str(Path(config.reward).expanduser()))
        if Path(config.reward).parts[-3:] == _REWARD.parts:
            own_code.check_carried(Path(config.reward).parent, trust_it=False)
        fitted = simulator or Simulator.load(config.model)
        self.simulator = _regraphed(fitted, Path(config.graph).expanduser()) if config.graph else fitted
        self.world = GraphWorld(self.simulator, config)
        reward = Path(config.reward)
        helpers = process.imported_from(reward.parent)
        self.reward_code = helpers | {_REWARD.name: reward.read_bytes()}
        self.files = [*self.simulator.files, reward, *(reward.parent / name for name in helpers)]
        controls = self.world.controls
        graph = self.simulator.graph
        read = {
            graph.source(each)
            for k, node in graph.nodes.items()
            if k not in controls.names
            for each in node.inputs or ()
        }
        if not read & set(controls.names):
            raise InputError(
                f"No node of the graph depends on {' or '.join(controls.names)}, so it can control nothing."
            )
        for name in controls.names if config.training and not config.allow_unexplored else ():
            if (share := _straying(fitted, name)) < _LEAST_STRAYING:
                raise InputError(
                    f"The logs cannot tell what '{name}' does: it follows from its inputs in "
                    f"{1 - share:.0%} of the rows, as when the logging controller has no noise. Log with "
                    "some noise on it, or set env.allow_unexplored=true if the graph's expert functions "
                    "give its effect."
                )
        for name in controls.names if config.training else ():
            if graph.nodes[name].step_input or graph.nodes[name].traj_id:
                log.warning("The controller sees the inputs of '%s', but not its step or trajectory.", name)
        self.observations, self.actions = controls.observations, controls.actions
        self.time_limit = self.world.horizon
        self.running = Running(self.world, config.num_envs)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        obs = super().reset(seeds)
        if self.config.training and self.num_envs > 1:
            # Copies in step with each other would give whole rollouts of nothing but an episode's calm end.
            left = self.running.state["#left"]
            left.copy_((left * torch.linspace(0, 1, len(left) + 1, device=left.device)[1:]).ceil())
        return obs

    @classmethod
    def for_evaluation(cls, config: Any) -> GraphConfig:
        """Checkpoints are chosen by the members that were fitted on the other half of the logs."""
        others = {"first": "second", "second": "first", "all": "all"}
        return dataclasses.replace(config, members=others[config.members], training=False)

    @classmethod
    def reopened(cls, config: Any, run: Path, given: dict[str, Any]) -> GraphConfig:
        own = {"model": str(run / process.FOLDER), "reward": str(run / _REWARD)}
        # The paths in a stranger's config are never read, even if they are stored as bytes or numbers.
        same = {
            key
            for key in (*own, "graph")
            if getattr(config, key) == given.get(key) or not isinstance(given.get(key), str | None)
        }
        kept: dict[str, Any] = {key: path for key, path in own.items() if key in same}
        if {"model", "graph"} <= same:
            kept |= {"graph": None, "allow_unexplored": True}
        elif "graph" in same and config.graph:
            if not process.is_stored(run / process.FOLDER):
                raise InputError(f"{own['model']} is damaged. Restore it from a copy of the run.")
            kept["graph"] = own["model"]
        return dataclasses.replace(config, **kept)

    def store(self, run: Path) -> None:
        folder = run / process.FOLDER
        self.simulator.process.save(folder)
        self.simulator.save_model(folder)
        process.save_code(self.reward_code, run / _REWARD.parent)

    def logged_observations(self, rows: np.ndarray, recording: Any = None) -> Arrays:
        graph, filled = self.simulator.graph, (recording or self.simulator.process.recording).filled
        seen: Arrays = {}
        for control in self.world.controls.names:
            seen |= functions.logged_inputs(graph, filled, control, rows)
        return {f"obs.{name}": seen[name] for name in self.world.controls.seen}

    def demonstrations(self) -> Arrays:
        """The logging controller's decisions, with the rewards that they earned."""
        logs, recording, controls = self.simulator.logs, self.simulator.process.recording, self.world.controls
        known = np.logical_and.reduce([recording.usable[name] for name in controls.names])
        known[logs.ends - 1] &= (logs.ends - logs.starts) == 1  # A last row has no next observation.
        rows = np.flatnonzero(known)[:_MOST_CLONED_ROWS]
        following = np.minimum(rows + 1, logs.ends[logs.trajectory(rows)] - 1)
        arrays = self.logged_observations(rows)
        arrays |= {f"next_{name}": values for name, values in self.logged_observations(following).items()}
        for name in set(controls.seen) & self.simulator.graph.transitions.keys():
            if (upcoming := recording.filled.values.get(NEXT + name)) is not None:
                arrays[f"next_obs.{name}"][following == rows] = upcoming[rows[following == rows]]
        taken = controls.as_actions({name: logs.values[name][rows] for name in controls.names})
        shown, termination = self.world.logged(self.simulator, rows), self.world.termination
        ends = {
            "terminated": termination(shown).numpy() if termination else np.zeros(len(rows), bool),
            "truncated": (np.diff(rows, append=-1) != 1) | (following == rows),
        }
        rewards = self.world.reward(shown).numpy()
        return arrays | {f"env.{name}": values for name, values in taken.items()} | ends | {"reward": rewards}

    def shipped(self, policy: Policy) -> tuple[Controller, Arrays, dict[str, Any]]:
        controls, recording = self.world.controls, self.simulator.process.recording
        controller = Controller(policy, controls, self.world.model.wiring)
        rows = np.linspace(0, len(self.simulator.logs) - 1, 64).astype(int)
        start, values = recording.start(rows), recording.filled.values
        example = {name: values[name][rows] for name in controls.measured}
        example |= {name: np.zeros((64, width), np.float32) for name, width in controller.state.items()}
        example |= {f"state.{name}": start[f"#past:{name}"] for name in controls.remembered}
        if controls.limited:
            example["state.previous"] = np.hstack([values[name][rows[::-1]] for name in controls.names])
        if "state.started" in example:
            example["state.started"][1::2] = 1
        return controller, example, self.simulator.metadata([*controls.measured, *controls.names])
