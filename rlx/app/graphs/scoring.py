"""The returns of several candidates for the tunable values, all in the same episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rlx.core.errors import InputError
from rlx.core.spaces import Arrays
from rlx.engine.player import Player
from rlx.graph import functions
from rlx.graph.controls import Controls
from rlx.graph.model import Drawing
from rlx.graph.nodes import STEP, TRAJECTORY
from rlx.graph.simulator import Members, Simulator
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise

_LONGEST_AUTO_HORIZON, _ENOUGH_TRAJECTORIES = 200, 20


class _Shared(Noise):
    """Gives each of `copies` blocks of the batch the same numbers."""

    def __init__(self, seed: int, copies: int) -> None:
        self.source, self.copies = Noise(torch.Generator().manual_seed(seed)), copies

    def uniform(self, *shape: int) -> Tensor:
        return torch.cat([self.source.uniform(shape[0] // self.copies, *shape[1:])] * self.copies)

    def normal(self, *shape: int) -> Tensor:
        return torch.cat([self.source.normal(shape[0] // self.copies, *shape[1:])] * self.copies)


def logged_starts(simulator: Simulator, horizon: int | None) -> tuple[np.ndarray, int]:
    """Where a fit's episodes may start, and their length: by default that of a usual trajectory."""
    graph, logs, present = simulator.graph, simulator.logs, simulator.process.recording.present
    lengths = logs.ends - logs.starts
    horizon = horizon or min(int(np.median(lengths)), _LONGEST_AUTO_HORIZON)
    fits = np.logical_and.reduce([present[name] for name in (*graph.states, *graph.externals)])
    if set(graph.externals) - set(graph.tunable):
        fits &= logs.ends.repeat(lengths) - np.arange(len(logs)) >= horizon
    if not fits.any():
        raise InputError(
            f"No logged state has {horizon} steps of external factors after it. Lower --horizon."
        )
    firsts = logs.starts[fits[logs.starts]]
    return firsts if len(firsts) >= _ENOUGH_TRAJECTORIES else np.flatnonzero(fits), horizon


@dataclass
class Scorer:
    simulator: Simulator
    reward_file: Path
    starts: np.ndarray
    horizon: int
    controller: tuple[Policy, Controls] | None = None
    """Without one, the graph's own nodes decide."""

    def __post_init__(self) -> None:
        self.reward = functions.load_reward(self.reward_file)
        self.termination = functions.load_termination(self.reward_file)

    @torch.inference_mode()
    def returns(self, candidates: Sequence[Arrays], episodes: int, members: Members, seed: int) -> np.ndarray:
        """`[candidate, episode]`. A candidate has a `[width]` for each node that is not to be as logged."""
        simulator, count = self.simulator, len(candidates)
        graph, model, recording = simulator.graph, simulator.members(members), simulator.process.recording
        logs, wiring, rng = recording.filled, model.wiring, np.random.default_rng(seed)
        picked = rng.choice(self.starts, min(episodes, len(self.starts)), replace=False)
        rows = np.tile(np.resize(picked, episodes), count)
        member = torch.eye(model.members)[np.tile(rng.permutation(episodes) % model.members, count), :, None]
        drawing = Drawing(member, _Shared(seed, count), simulator.latent)
        trajectory = logs.trajectory(rows)

        def tensors(arrays: Arrays) -> dict[str, Tensor]:
            return {name: torch.from_numpy(each)[:, None] for name, each in arrays.items()}

        tuned = {name: logs.values[name][rows] for name in graph.tunable}
        for position, candidate in enumerate(candidates):
            for name, value in candidate.items():
                tuned[name][position * episodes : (position + 1) * episodes] = value
        values = tensors(recording.opening(rows)) | model.blank_memory(len(rows))
        if self.controller:
            player, controls = Player(self.controller[0], len(rows)), self.controller[1]
            before = np.maximum(rows - 1, logs.starts[trajectory])
            chosen = controls.limits(
                torch.from_numpy(np.hstack([logs.values[k][before] for k in controls.names]))
            )
        total, going_on = torch.zeros(len(rows), dtype=torch.float64), torch.tensor(True)
        for step in range(self.horizon):
            now = np.minimum(rows + step, logs.ends[trajectory] - 1)
            values |= tensors({name: logs.values[name][now] for name in graph.externals} | tuned)
            if self.controller:
                model.evaluate(values, controls.earlier, drawing)
                actions = player.act(
                    {f"obs.{k}": wiring.read(values, k)[:, 0].numpy() for k in controls.seen}
                )
                chosen = controls({name: torch.from_numpy(v) for name, v in actions.items()}, chosen)
                values |= controls.by_node(chosen[:, None])
            model.evaluate(values, [name for name in model.computed if name not in values], drawing)
            shown = model.shown(values, drawing)
            total += self.reward(shown).where(going_on, 0)
            going_on = going_on & ~self.termination(shown) if self.termination else going_on
            values = wiring.carried(values) | {STEP: values[STEP] + 1, TRAJECTORY: values[TRAJECTORY]}
        return total.view(count, episodes).numpy()
