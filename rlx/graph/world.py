"""A simulator as the rules of episodes, in which some nodes are the action."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rlx.core.errors import InputError, suggest
from rlx.core.spaces import Arrays
from rlx.graph import functions
from rlx.graph.coding import bounds, keep
from rlx.graph.config import GraphConfig, listed
from rlx.graph.controls import Controls
from rlx.graph.model import Drawing
from rlx.graph.nodes import STEP, TRAJECTORY
from rlx.graph.simulator import Simulator
from rlx.graph.spec import Column
from rlx.graph.wiring import STARTED
from rlx.nn.inputs import Tensors
from rlx.nn.tensor_env import Transition, World
from rlx.ops.noise import Noise

_LONGEST_AUTO_HORIZON, _LONE_HORIZON = 200, 100
_ENOUGH_TRAJECTORIES = 20
_MOST_STARTS, _SAMPLED_ROWS = 200_000, 4096
# The members may disagree this much more than on all but 1% of the logs before a step counts as outside them.
_USUAL_QUANTILE = 0.99
_RARE, _RANGE_SLACK = 0.001, 0.01
_OWN = (STARTED, "#row", "#end", "#left", "#member", "#previous", "#spread", "#outside", "#age")


def _familiar(columns: Sequence[Column], logged: np.ndarray, is_state: bool) -> tuple[np.ndarray, np.ndarray]:
    """The range in which the logs vouch for each column.

    A state's rarest values are left out. So one that the simulator holds at the edge of the logs, which would
    be an endless store or sink, is outside too. At a declared bound the real process is held as well.
    """
    least, low, high, most = np.nanquantile(logged, [0, _RARE, 1 - _RARE, 1], axis=0)
    slack, (floor, ceiling) = _RANGE_SLACK * (most - least), bounds(columns, None)
    trimmed = np.array([is_state and column.type == "continuous" for column in columns])
    return (
        np.where(trimmed & (low - 2 * slack > floor), low, least - slack),
        np.where(trimmed & (high + 2 * slack < ceiling), high, most + slack),
    )


class GraphWorld(World):
    """The state is the graph's values before the controller acts, `[batch, member, width]`, and `_OWN`."""

    rows: Tensor
    ends: Tensor
    doubt: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, simulator: Simulator, config: GraphConfig) -> None:
        super().__init__()
        graph, logs, recording = simulator.graph, simulator.logs, simulator.process.recording
        self.graph, self.latent, self.trains = graph, simulator.latent, config.training
        self.model = simulator.model.only(simulator.span(config.members)).cpu()
        self.controls = controls = Controls(graph, logs, listed(config.control), config.rate_limit)
        for name in set(simulator.unfitted) - set(controls.names):
            raise InputError(
                f"'{name}' is not in the fit with the same inputs and columns. Fit this graph, or control it."
            )
        self.reward: Callable[[Tensors], Tensor] = functions.load_reward(Path(config.reward))
        self.termination = functions.load_termination(Path(config.reward))

        lengths = logs.ends - logs.starts
        many = len(lengths) >= _ENOUGH_TRAJECTORIES and np.median(lengths) > 1
        usual = min(int(np.median(lengths)), _LONGEST_AUTO_HORIZON) if many else _LONE_HORIZON
        self.replays = bool(set(graph.externals) - set(graph.tunable))
        if self.replays and usual > lengths.max():
            usual = int(np.median(lengths))
        self.horizon = usual if config.horizon == "auto" else config.horizon
        self.from_first = config.starts == "first" or (
            config.starts == "auto" and many and not config.training
        )
        rows = self._start_rows(simulator)
        self.start_rows = rows
        keep(self, rows=rows, ends=logs.ends[logs.trajectory(rows)])
        tables = recording.opening(rows)
        before = np.maximum(rows - 1, logs.starts[logs.trajectory(rows)])
        tables["#previous"] = controls.limits(
            torch.from_numpy(np.hstack([recording.filled.values[k][before] for k in controls.names]))
        ).numpy()
        self.started_with = list(tables)
        keep(self, **{f"start{position}": values for position, values in enumerate(tables.values())})
        outside = {name: recording.filled.values[name] for name in graph.externals} | self._tuned(
            config, len(logs)
        )
        keep(self, **{f"external{position}": outside[name] for position, name in enumerate(graph.externals)})

        self.watched = [name for name in (*graph.states, *controls.names) if name in logs.values]
        ranges = [_familiar(graph.nodes[k].columns, logs.values[k], k in graph.states) for k in self.watched]
        keep(
            self,
            low=np.concatenate([low for low, _ in ranges]),
            high=np.concatenate([high for _, high in ranges]),
        )
        self._calibrate(simulator, config)

    def _start_rows(self, simulator: Simulator) -> np.ndarray:
        logs, present = simulator.logs, simulator.process.recording.present
        known = np.logical_and.reduce(
            [np.ones(len(logs), bool), *(present[name] for name in self.graph.states)]
        )
        rows = logs.starts[known[logs.starts]] if self.from_first else np.flatnonzero(known)
        if self.replays and not self.trains:
            # A score needs whole episodes.
            rows = rows[logs.ends[logs.trajectory(rows)] - rows >= self.horizon]
        if not len(rows):
            longest = int((logs.ends - logs.starts).max())
            raise InputError(
                f"No logged state has {self.horizon} steps of external factors after it. Set "
                f"env.horizon={longest} or less."
            )
        return rows[:: 1 + len(rows) // _MOST_STARTS]

    def _tuned(self, config: GraphConfig, rows: int) -> Arrays:
        graph, tuned = self.graph, {}
        for name, given in config.tunable.items():
            if name not in graph.tunable:
                hint = suggest(name, graph.tunable) if graph.tunable else "This graph has none."
                raise InputError(f"env.tunable names '{name}', which is not tunable. {hint}")
            columns, values = graph.nodes[name].columns, np.array(given, np.float32, ndmin=1)
            low, high = bounds(columns, None)
            fits = len(values) == len(columns) and ((low <= values) & (values <= high)).all()
            if not fits or any(
                c.values and v not in np.array(c.values, np.float32)
                for c, v in zip(columns, values, strict=True)
            ):
                raise InputError(
                    f"env.tunable.{name} needs one allowed value for each of its {len(columns)} columns."
                )
            tuned[name] = np.tile(values, (rows, 1))
        return tuned

    def _calibrate(self, simulator: Simulator, config: GraphConfig) -> None:
        """Find how much rewards vary, and how much the members disagree, on the logs themselves."""
        rows = np.linspace(0, len(simulator.logs) - 1, min(_SAMPLED_ROWS, len(simulator.logs))).astype(int)
        rewards = self.logged_rewards(simulator, rows)
        if not np.isfinite(rewards).all():
            raise InputError(
                f"{config.reward} gives NaN or infinity on the logs, first at row "
                f"{rows[~np.isfinite(rewards)][0]}."
            )
        spreads = simulator.one_step(rows, config.members)["spread"]
        gaps = np.sqrt(
            sum((v for name, v in spreads.items() if name not in self.controls.names), np.zeros(len(rows)))
        )
        keep(self, doubt=[config.penalty * rewards.std(), np.quantile(gaps, _USUAL_QUANTILE)])

    def logged(self, simulator: Simulator, rows: np.ndarray) -> Tensors:
        """Logged rows as the reward file gets them. Nodes that have no data are worked out."""
        arrays = simulator.process.recording.start(rows) | simulator.at_rows(rows)
        values = {name: torch.from_numpy(each)[:, None] for name, each in arrays.items()}
        return self.model.shown(values, Drawing())

    def logged_rewards(self, simulator: Simulator, rows: np.ndarray) -> np.ndarray:
        return self.reward(self.logged(simulator, rows)).numpy()

    def _opened(self, state: Tensors, noise: Noise) -> Tensors:
        """`state` with its external factors, and with every node that the action has no bearing on."""
        row = torch.minimum(state["#row"], state["#end"] - 1)
        for position, name in enumerate(self.graph.externals):
            state[name] = getattr(self, f"external{position}")[row][:, None]
        drawing = Drawing(state["#member"], noise, self.latent)
        self.model.evaluate(state, self.controls.earlier, drawing)
        state["#spread"] = sum(drawing.spreads.values(), torch.zeros_like(state["#outside"]))
        # What may differ between members has room for them all, so that every state has one shape.
        own = {*_OWN, STEP, TRAJECTORY, *self.graph.externals}
        wide = self.model.members if self.latent else -1
        return {name: v if name in own else v.expand(-1, wide, -1) for name, v in state.items()}

    def begin(self, batch: int, noise: Noise) -> Tensors:
        members = self.model.members
        which, member, share = noise.uniform(3, batch)
        index = (which * len(self.rows)).long().clamp(max=len(self.rows) - 1)
        state = {
            name: getattr(self, f"start{position}")[index][:, None]
            for position, name in enumerate(self.started_with)
        }
        left = torch.full_like(index, self.horizon)
        if self.trains and self.replays:
            left = torch.minimum(left, self.ends[index] - self.rows[index])
        state |= {"#row": self.rows[index], "#end": self.ends[index], "#left": left}
        state["#member"] = (
            (member * members).floor()[:, None] == torch.arange(members, device=member.device)
        ).float()[..., None]
        state |= {"#outside": torch.zeros_like(share), "#age": torch.zeros_like(share)}
        return self._opened(state | self.model.blank_memory(batch), noise)

    def observe(self, state: Tensors) -> Tensors:
        return {f"obs.{name}": self.model.wiring.read(state, name)[:, 0] for name in self.controls.seen}

    def advance(self, state: Tensors, actions: Tensors, noise: Noise) -> Transition:
        chosen = self.controls(actions, state["#previous"][:, 0])[:, None]
        values, drawing = state | self.controls.by_node(chosen), Drawing(state["#member"], noise, self.latent)
        self.model.evaluate(values, self.controls.later, drawing)
        shown = self.model.shown(values, drawing)
        reward = self.reward(shown)
        terminated = (
            self.termination(shown) if self.termination else torch.zeros_like(reward, dtype=torch.bool)
        )

        gap = sum(drawing.spreads.values(), state["#spread"]).sqrt()
        watched = torch.cat([shown[name] for name in self.watched], 1)
        outside = (gap > self.doubt[1]) | ((watched < self.low) | (watched > self.high)).any(1)
        after = self.model.wiring.carried(values) | {
            name: state[name] for name in ("#end", "#member", TRAJECTORY)
        }
        after |= {name: state[name] + 1 for name in ("#row", "#age", STEP)}
        after |= {"#left": state["#left"] - 1, "#previous": chosen, "#outside": state["#outside"] + outside}
        after[STARTED] = torch.ones_like(state[STARTED])
        info = {"outside": after["#outside"] / after["#age"]}
        # Members can agree on what none of them has seen, so disagreement alone does not hold the policy in.
        penalty = self.doubt[0] * (gap + outside) if self.trains else None
        return Transition(self._opened(after, noise), reward, terminated, after["#left"] <= 0, info, penalty)
