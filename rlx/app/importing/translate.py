"""From SB3's and the Zoo's names for settings to rlx's."""

import contextlib
import importlib.util
import inspect
import json
import typing
from typing import Any

import yaml

from rlx.app.compose import compose
from rlx.app.importing.zoo import parse_python
from rlx.core import registry
from rlx.core.errors import InputError, suggest
from rlx.core.network_config import Activation

ALGORITHMS = ("ppo", "a2c", "dqn", "sac", "td3", "ddpg", "trpo", "tqc", "qrdqn", "crossq")
UNREAD = "it is Python code or an object"
_NETWORKS = {"MlpPolicy": "mlp", "CnnPolicy": "cnn", "MultiInputPolicy": "auto"}
_NOISES = {"normal": "gaussian", "ornstein-uhlenbeck": "ou"}
_ATARI = {
    "frame_skip": "action_repeat",
    "noop_max": "noop_max",
    "action_repeat_probability": "sticky_actions",
}
_RENAMED = {"n_timesteps": "steps", "n_envs": "env.num_envs", "env_kwargs": "env.kwargs"}
_RENAMED |= {"buffer_size": "memory.capacity", "rms_prop_eps": "agent.rmsprop_eps"}
_OURS = ("seed", "device", "verbose", "tensorboard_log", "replay_buffer_class", "rollout_buffer_class")


def agent_class(algo: str) -> Any:
    if algo not in ALGORITHMS:
        raise InputError(
            f"rlx has no SB3 agent called '{algo}'. {suggest(algo, ALGORITHMS)} --algo names it."
        )
    return registry.lookup("agent", f"sb3_{algo}")


def is_plain(value: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(json.dumps(value, allow_nan=False))
    return False


def _number(value: Any) -> Any:
    """YAML reads `3e-4` as text, and the Zoo writes counts as `!!float 1e5`."""
    with contextlib.suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    return int(value) if isinstance(value, float) and value.is_integer() and value > 1 else value


class Translation:
    """The config of an `sb3_` agent for a Zoo entry, or for the arguments of an SB3 algorithm."""

    def __init__(
        self, algo: str, env_id: str, entry: dict[str, Any], flat_frames: bool | None = None
    ) -> None:
        """`flat_frames` says whether stacked observations are vectors. By default the policy's name tells."""
        self.algo, self.cls = algo, agent_class(algo)
        self.defaults = compose([f"agent=sb3_{algo}"]).config
        self.groups = {"agent": f"sb3_{algo}"}
        self.values: dict[str, Any] = {"env.id": env_id}
        """By dotted key."""
        self.lost: dict[str, str] = {}
        """What is not carried over, and why."""
        self.notes: list[str] = []
        self._left = {str(key): _number(value) for key, value in entry.items()}
        self._normalize()
        self._wrappers()
        self._network()
        self._frames(self.groups["network"] == "mlp" if flat_frames is None else flat_frames)
        self._exploration()
        self._rounds()
        self._rest()

    def _mapping(self, key: str) -> dict[str, Any]:
        """A setting that the Zoo may give as Python text, without the parts that are not plain data."""
        given = parse_python(self._left.pop(key, None) or {})
        if not isinstance(given, dict):
            self.lost[key] = UNREAD
            return {}
        self.lost |= {f"{key}.{name}": UNREAD for name, value in given.items() if not is_plain(value)}
        return {name: value for name, value in given.items() if is_plain(value)}

    def _normalize(self) -> None:
        if self._left.get("normalize") is True:
            self._left["normalize"] = {"norm_obs": True}
        if not (given := self._mapping("normalize")):
            return
        self.values["agent.normalize_obs"] = given.pop("norm_obs", True)
        self.values["agent.normalize_reward"] = given.pop("norm_reward", True)
        if keys := given.pop("norm_obs_keys", None):
            self.values["agent.vecnormalize.keys"] = [f"obs.{key}" for key in keys]
        for name, value in given.items():
            if name in ("clip_obs", "clip_reward", "epsilon", "gamma", "keys"):
                self.values[f"agent.vecnormalize.{name}"] = value
            else:
                self.lost[f"normalize.{name}"] = "rlx has no such setting"

    def _wrappers(self) -> None:
        given = self._left.pop("env_wrapper", None) or []
        for entry in given if isinstance(given, list) else [given]:
            name, arguments = next(iter(entry.items())) if isinstance(entry, dict) else (str(entry), {})
            package = name.partition(".")[0]
            if name.endswith(".AtariWrapper"):
                self._atari(dict(arguments or {}))
            elif package.isidentifier() and importlib.util.find_spec(package):
                self.values.setdefault("env.wrappers", []).append(entry)
            else:
                self.lost[f"env_wrapper {name}"] = f"{package} is not installed"

    def _atari(self, arguments: dict[str, Any]) -> None:
        self.groups["env"] = "atari"
        self.values["env.frame_stack"] = self._left.pop("frame_stack", 1)
        if arguments.pop("clip_reward", True):
            self.values["agent.clip_reward"] = 1.0
        if arguments.pop("terminal_on_life_loss", True):
            self.lost["AtariWrapper's terminal_on_life_loss"] = "an episode is a whole game in rlx"
        if side := arguments.pop("screen_size", None):
            self.values["env.size"] = [side, side]
        for name, value in arguments.items():
            if name in _ATARI:
                self.values[f"env.{_ATARI[name]}"] = value
            else:
                self.lost[f"AtariWrapper's {name}"] = "rlx has no such setting"

    def _frames(self, flat: bool) -> None:
        if (frames := self._left.pop("frame_stack", 1)) == 1:
            return
        zeros = flat and not self.values.get("agent.normalize_obs")
        if zeros:
            stack = {"FrameStackObservation": {"stack_size": frames, "padding_type": "zero"}}
            self.values.setdefault("env.wrappers", []).append(stack)
        else:
            self.values["env.preprocess"] = {"obs": [{"frame_stack": frames}]}
            self.notes.append("An episode's frame stack starts as copies of its first frame, not as zeros.")

    def _network(self) -> None:
        values, policy = self.values, self._left.pop("policy", "MlpPolicy")
        if policy not in _NETWORKS:
            self.lost[f"policy {policy}"] = f"rlx has {', '.join(_NETWORKS)}"
        self.groups["network"] = _NETWORKS.get(policy, "auto")
        values |= {
            f"network.{key}": self.defaults["network"][key] for key in ("hidden", "activation", "init")
        }
        if policy == "MultiInputPolicy":
            values["network.image_width"] = 256
        if policy == "CnnPolicy":
            values["network.hidden"] = [256, 256] if self.cls.action_kinds == ("box",) else []

        given = self._mapping("policy_kwargs")
        given.pop("use_sde", None)
        if (layers := given.pop("net_arch", None)) is not None:
            self._layers(layers)
        if "ortho_init" in given:
            values["network.init"] = "orthogonal" if given.pop("ortho_init") else "uniform"
        for key in given.keys() & {"activation_fn", "optimizer_class"}:
            given[key] = str(given[key]).rpartition(".")[2]
        activation = given.get("activation_fn", "").lower()
        activation = {"silu": "swish", "leakyrelu": "leaky_relu"}.get(activation, activation)
        if activation in typing.get_args(Activation):
            values["network.activation"] = activation
            del given["activation_fn"]
        self._optimizer(given)
        values |= {f"agent.policy_kwargs.{name}": value for name, value in given.items()}

    def _layers(self, layers: Any) -> None:
        critic = "qf" if self.cls.Config.replays else "vf"
        if isinstance(layers, list) and layers and isinstance(layers[-1], dict):  # As before SB3 1.8.
            if layers[:-1]:
                self.lost["the shared layers of policy_kwargs.net_arch"] = "SB3 no longer has them"
            layers = layers[-1]
        both = layers if isinstance(layers, dict) else {"pi": layers, critic: layers}
        self.values["network.hidden"] = both.get("pi", [])
        if (
            both.get(critic, []) != both.get("pi", [])
            or "net_arch" in self.defaults["agent"]["policy_kwargs"]
        ):
            self.values[f"agent.policy_kwargs.net_arch.{critic}"] = both.get(critic, [])

    def _optimizer(self, given: dict[str, Any]) -> None:
        if self._left.pop("use_rms_prop", True) is False:
            self.values["agent.optimizer"] = "adam"
        if given.get("optimizer_class", "").lower() in ("adam", "adamw", "rmsprop", "sgd"):
            self.values["agent.optimizer"] = given.pop("optimizer_class").lower()
        kind = self.values.get("agent.optimizer", self.defaults["agent"].get("optimizer", "adam"))
        rms = "rmsprop" in given.get("optimizer_class", kind).lower()
        ours = {"eps": "rmsprop_eps" if rms else "adam_eps", "alpha": "rmsprop_decay"}
        ours |= {"momentum": "momentum", "weight_decay": "weight_decay"}
        if kind == "adamw":
            self.values["agent.weight_decay"] = 0.01  # As in torch.
        for name, value in (given.pop("optimizer_kwargs", None) or {}).items():
            if name in ours:
                self.values[f"agent.{ours[name]}"] = value
            elif name == "betas":
                self.values["agent.adam_beta1"], self.values["agent.adam_beta2"] = value
            else:
                given[f"optimizer_kwargs.{name}"] = value

    def _exploration(self) -> None:
        left, values = self._left, self.values
        every = left.pop("sde_sample_freq", -1)
        if left.pop("use_sde", False):
            values |= {"agent.exploration": "gsde"} | ({"agent.noise_every": every} if every > 0 else {})
        elif left.get("noise_type") in _NOISES:
            values["agent.exploration"] = _NOISES[left.pop("noise_type")]
            values["agent.noise"] = left.pop("noise_std", 0.1)
            if "noise_std_final" in left:
                values["agent.schedules.noise.to"] = left.pop("noise_std_final")
        for theirs, ours in (("exploration_final_eps", "to"), ("exploration_fraction", "over")):
            if theirs in left:
                values[f"agent.schedules.epsilon.{ours}"] = left.pop(theirs)
        if "temperature" in self.defaults["agent"] and "ent_coef" in left:
            weight = left.pop("ent_coef")
            values["agent.learn_temperature"] = learned = isinstance(weight, str)
            values["agent.temperature"] = _number(weight.partition("_")[2] or 1.0) if learned else weight

    def _rounds(self) -> None:
        left = self._left
        if isinstance(every := parse_python(left.get("train_freq")), list) and len(every) == 2:
            left["train_freq"] = every[0]
            if every[1] != "step":
                self.lost[f"train_freq {every}"] = "rounds are counted in steps, so one follows each step"
                left["train_freq"], left["gradient_steps"] = 1, -1
        if left.get("gradient_steps") == -1:
            steps = left.get("train_freq", self.defaults["agent"]["rollout_steps"])
            left["gradient_steps"] = steps * self.values.get("env.num_envs", left.get("n_envs", 1))

    def _rest(self) -> None:
        ours = {theirs: name for name, theirs in self.cls.Config.names.items()}
        taken = inspect.signature(self.cls.algorithm()).parameters
        if self._left.get("replay_buffer_class"):
            self._left.pop("replay_buffer_kwargs", None)
        for key, value in self._left.items():
            value = parse_python(value) if key.endswith("_kwargs") else value
            if not is_plain(value):
                self.lost[key] = UNREAD
            elif key in ours:
                if isinstance(value, str) and value.startswith("lin_"):
                    value = _number(value.removeprefix("lin_"))
                    self.values[f"agent.schedules.{ours[key]}.to"] = 0
                self.values[f"agent.{ours[key]}"] = value
            elif key in _RENAMED:
                self.values[_RENAMED[key]] = value
            elif key in taken and key not in _OURS and not str(value).startswith("lin_"):
                if value != taken[key].default:
                    self.values[f"agent.kwargs.{key}"] = value
            else:
                self.lost[key] = f"agent=sb3_{self.algo} has no such setting"

    def text(self, title: str) -> str:
        """The experiment file."""
        tree: dict[str, Any] = {"defaults": [{f"override /{key}": name} for key, name in self.groups.items()]}
        order = ("steps", "env", "agent", "network", "memory")
        for key in sorted(self.values, key=lambda key: order.index(key.partition(".")[0])):
            *parents, last = key.split(".")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[last] = self.values[key]
        comments = "".join(f"# {' '.join(line.split())}\n" for line in (title, *self.remarks()))
        return (
            f"# @package _global_\n{comments}{yaml.safe_dump(json.loads(json.dumps(tree)), sort_keys=False)}"
        )

    def remarks(self) -> list[str]:
        return [*(f"Not carried over: {key} ({why})." for key, why in self.lost.items()), *self.notes]
