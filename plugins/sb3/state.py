"""What an SB3 model needs to resume, apart from its weights, as arrays and numbers and never a pickle."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

_COUNTERS = ("num_timesteps", "_n_updates", "_n_calls", "_episode_num")


def optimizers(model: Any) -> dict[str, torch.optim.Optimizer]:
    owners = {"model": model} | dict(model.policy.named_modules())
    return {
        f"{place}.{name}": value
        for place, owner in owners.items()
        for name, value in vars(owner).items()
        if isinstance(value, torch.optim.Optimizer)
    }


def noises(model: Any) -> list[Any]:
    """The action noise of each env copy."""
    return getattr(model.action_noise, "noises", [model.action_noise] if model.action_noise else [])


def replay_arrays(model: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The replay buffer's arrays, each `[time, env, ...]`."""
    buffer = getattr(model, "replay_buffer", None)
    for name, value in (vars(buffer) if buffer else {}).items():
        for key, values in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(values, np.ndarray):
                yield f"{name}.{key}", values


def save(model: Any) -> dict[str, Any]:
    state = {
        "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
        "optimizers": {
            name: {str(index): moments for index, moments in optimizer.state_dict()["state"].items()}
            for name, optimizer in optimizers(model).items()
        },
        "episode_starts": model._last_episode_starts,
        "actions": model.action_space.np_random,
        "noises": [getattr(noise, "noise_prev", None) for noise in noises(model)],
    }
    if normalizer := model.get_vec_normalize_env():
        state["returns"] = normalizer.returns
    if buffer := getattr(model, "replay_buffer", None):
        # One more row, where optimize_memory_usage keeps the last next observation.
        rows = {name: values[: buffer.size() + 1] for name, values in replay_arrays(model)}
        state["buffer"] = {"pos": buffer.pos, "full": buffer.full, "rows": rows}
    return state


def load(model: Any, state: dict[str, Any]) -> None:
    vars(model).update(state["counters"])
    for name, optimizer in optimizers(model).items():
        moments = {
            int(index): {key: torch.tensor(v) if isinstance(v, np.ndarray) else v for key, v in saved.items()}
            for index, saved in state["optimizers"][name].items()
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    model._last_episode_starts = state["episode_starts"]
    model.action_space.np_random.bit_generator.state = state["actions"]
    for noise, previous in zip(noises(model), state["noises"], strict=True):
        noise.noise_prev = previous
    if normalizer := model.get_vec_normalize_env():
        normalizer.returns = state["returns"]
    if saved := state.get("buffer"):
        model.replay_buffer.pos, model.replay_buffer.full = saved["pos"], saved["full"]
        for name, values in replay_arrays(model):
            rows = saved["rows"][name][: len(values)]
            values[: len(rows)] = rows


def cut_episodes(model: Any, copies: list[int]) -> None:
    model._last_episode_starts[copies] = True
    if normalizer := model.get_vec_normalize_env():
        normalizer.returns[copies] = 0
    buffer = getattr(model, "replay_buffer", None)
    if buffer and buffer.size():
        going_on = [copy for copy in copies if not buffer.dones[buffer.pos - 1, copy]]
        buffer.dones[buffer.pos - 1, going_on] = buffer.timeouts[buffer.pos - 1, going_on] = 1
