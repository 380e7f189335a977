"""Reading SB3's model and VecNormalize files. Both hold pickles, so the user must have trusted them."""

import inspect
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from rlx.app.importing.translate import agent_class
from rlx.core.errors import InputError, describe

# Pickled functions can crash a Python other than the one that saved them, and the policy needs none.
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")
_STAND_INS: dict[str, Any] = {
    "lr_schedule": None,
    "exploration_schedule": None,
    "buffer_size": 1,
    "tensorboard_log": None,
}
_STAND_INS |= {"verbose": 0, "seed": None, "replay_buffer_class": None, "rollout_buffer_class": None}
_NOT_SETTINGS = ("policy", "env", "device", "verbose", "seed", "tensorboard_log", "action_noise")
_MARKS = {
    "cg_max_steps": "trpo",
    "clip_range": "ppo",
    "gae_lambda": "a2c",
    "top_quantiles_to_drop_per_net": "tqc",
    "n_quantiles": "qrdqn",
    "exploration_rate": "dqn",
    "target_policy_noise": "td3",
    "policy_delay": "crossq",
    "target_entropy": "sac",
}


def _algorithm(path: Path, data: dict[str, Any]) -> str:
    """SB3 does not save the algorithm's name, but each has attributes of its own."""
    if other := re.search(
        r"^sb3_contrib.*\b(recurrent|maskable|ars)\b", data["policy_class"].get("__module__", "")
    ):
        raise InputError(f"{path} is one of sb3-contrib's {other[1]} models, which rlx cannot import.")
    name = next((name for mark, name in _MARKS.items() if mark in data), None)
    if name is None:
        raise InputError(f"{path} is from an algorithm that rlx does not know. If it is one, give --algo.")
    return "ddpg" if name == "td3" and (data["policy_delay"], data["target_noise_clip"]) == (1, 0) else name


def _schedule(saved: Any) -> Any:
    """A schedule in the Zoo's notation, from the description that SB3 saves beside its pickle."""
    if not isinstance(saved, dict):
        return saved
    shown = " ".join(str(value) for key, value in saved.items() if key != ":serialized:")
    if found := re.search(r"ConstantSchedule\(val=([\d.e+-]+)\)", shown):
        return float(found[1])
    if found := re.search(r"SimpleLinearSchedule\(initial_value=([\d.e+-]+)\)", shown):
        return f"lin_{found[1]}"
    return object()


def _named(value: Any) -> Any:
    """Classes as their dotted names, and NumPy's numbers as Python's."""
    if isinstance(value, dict):
        return {key: _named(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_named, value))
    if isinstance(value, type):
        return f"{value.__module__}.{value.__name__}"
    return value.item() if isinstance(value, np.generic) else value


class SavedModel:
    def __init__(self, path: Path, algo: str | None) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self._data = data = json.loads(archive.read("data"))
            self.algo = algo.lower() if algo else _algorithm(path, data)
            self.algorithm = agent_class(self.algo).algorithm()
            stand_ins = _STAND_INS | {name: 0.1 for name in _SCHEDULES if isinstance(data.get(name), dict)}
            stand_ins |= {"replay_buffer_kwargs": {}, "rollout_buffer_kwargs": {}}
            self.model = self.algorithm.load(path, device="cpu", custom_objects=stand_ins)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{path} cannot be read as a Stable-Baselines3 model: {describe(error)}"
            ) from error

    def settings(self) -> dict[str, Any]:
        """What it was trained with, as an entry of a Zoo file would say it."""
        model, data = self.model, self._data
        policies = {cls: name for name, cls in self.algorithm.policy_aliases.items()}
        if type(model.policy) not in policies:
            raise InputError(
                f"{self.path} has a policy class of its own, {type(model.policy).__name__}. "
                f"rlx imports {', '.join(policies.values())}, with any features extractor."
            )
        taken = [name for name in inspect.signature(self.algorithm).parameters if name not in _NOT_SETTINGS]
        entry = {name: _named(vars(model)[name]) for name in taken if name in data}
        entry |= {name: _schedule(data[name]) for name in _SCHEDULES if name in data}
        entry |= {"policy": policies[type(model.policy)], "n_envs": model.n_envs}
        entry["policy_kwargs"] = _named(model.policy_kwargs | {"net_arch": model.policy.net_arch})
        entry = {name: value for name, value in entry.items() if "_buffer_" not in name}
        if ".her." in str(data.get("replay_buffer_class")):
            entry["replay_buffer_class"] = "HerReplayBuffer"
        if "train_freq" in entry:
            entry["train_freq"] = [model.train_freq.frequency, model.train_freq.unit.value]
            entry["buffer_size"] = data["buffer_size"]
        if noise := getattr(model.action_noise, "base_noise", model.action_noise):
            entry["noise_type"] = "ornstein-uhlenbeck" if hasattr(noise, "noise_prev") else "normal"
            entry["noise_std"] = float(np.mean(getattr(noise, "_sigma", 0.1)))
        return entry

    def was_normalized(self) -> bool | None:
        """Whether it was trained under VecNormalize, if the last observations that it saved tell."""
        seen, raw = self.model._last_obs, self.model._last_original_obs
        if seen is None or raw is None:
            return False
        if not hasattr(self.model, "replay_buffer"):
            return True
        # An off-policy model keeps both in any case: without VecNormalize, they are one step apart.
        space = self.model.observation_space
        for key in seen if isinstance(seen, dict) else [None]:
            ours, theirs, box = (seen, raw, space) if key is None else (seen[key], raw[key], space[key])
            if ours.dtype != theirs.dtype:
                return True
            if all(map(box.contains, theirs)) and not all(map(box.contains, ours)):
                return True
        return None

    def training_return(self) -> float | None:
        episodes = self.model.ep_info_buffer
        return float(np.mean([episode["r"] for episode in episodes])) if episodes else None


def read_statistics(path: Path) -> VecNormalize:
    try:
        loaded = pickle.loads(path.read_bytes())
    except Exception as error:
        raise InputError(f"{path} cannot be read as a VecNormalize file: {describe(error)}") from error
    if not isinstance(loaded, VecNormalize):
        raise InputError(f"{path} holds a {type(loaded).__name__}. Give the file of VecNormalize.save.")
    return loaded
