"""The one adapter: SB3's own `collect_rollouts` and `train`, a round at a time, inside rlx's loop."""

import importlib
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from rlx.plugins.sb3 import state
from rlx.plugins.sb3.arguments import algorithm_arguments, policy_arguments
from rlx.plugins.sb3.config import SB3Config, check_memory
from rlx.plugins.sb3.policy import Inputs, Statistics, actor_and_head
from rlx.plugins.sb3.view import Spaces, View
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage

from rlx.core import InputError, Layout, describe, require, suggest, usable_ram
from rlx.nn import Blueprint, Lesson, Policy, SelfTaught, Task

_NOT_LOSSES = ("n_updates", "learning_rate", "clip_range", "clip_range_vf")


class SB3Agent(SelfTaught):
    exempt: ClassVar[Mapping[str, str]] = MappingProxyType({"compiles": "SB3's own code does the updates"})
    source: ClassVar[str]
    """The algorithm's class, as `package.Name`."""
    action_kinds: ClassVar[tuple[str, ...]] = ("box", "discrete", "multi_discrete", "multi_binary")

    model: Any
    """The SB3 algorithm, once training has begun."""

    @classmethod
    def algorithm(cls) -> Any:
        package, name = cls.source.split(".")
        require(package, "sb3-contrib", f"SB3's {name}")
        return getattr(importlib.import_module(package), name)

    @classmethod
    def objection(cls, actions: Layout) -> str | None:
        first, *others = actions
        if others or first.kind not in cls.action_kinds:
            return f"it needs one action, of the kind {' or '.join(cls.action_kinds)}"
        if first.kind == "box" and not (
            first.dtype.kind == "f" and math.isfinite((first.high - first.low).max())
        ):
            return "it needs a Box of floats with finite bounds"
        return None

    def __init__(self, config: SB3Config, task: Task, blueprint: Blueprint) -> None:
        super().__init__(config, task, blueprint)
        self.libraries = sorted({"stable_baselines3", self.source.partition(".")[0]})
        self.shapes = Spaces(blueprint.observations, blueprint.layouts, task.actions)
        if config.exploration == "gsde" and self.shapes.action.leaf.kind != "box":
            raise InputError("agent.exploration=gsde needs continuous actions. Use agent.exploration=own.")
        name, keywords = policy_arguments(self.algorithm(), config, blueprint.network, self.shapes)
        # A model with no env to step and no room for experience: evaluation and export need only its policy.
        empty = {"buffer_size": 1} if config.replays else {"n_steps": 2}
        empty |= {"batch_size": 2} if "batch_size" in config.names else {}
        model = self._build(name, None, policy_kwargs=keywords, device="cpu", **empty)
        self._row_bytes = sum(values.nbytes for _, values in state.replay_arrays(model))

        self.sb3 = model.policy
        normalizer = model.get_vec_normalize_env()
        inputs: Any = Inputs(
            task.inputs.features, self.shapes, self._running(normalizer), config.vecnormalize, self.sb3
        )
        actor, head = actor_and_head(self.sb3, task.actions, config)
        self.policy = Policy(inputs, actor, head, self.hp)
        self.returns = Statistics(normalizer.ret_rms) if config.normalize_reward else None
        if getattr(model, "log_ent_coef", None) is not None:
            self.register_buffer("log_temperature", model.log_ent_coef.detach())

    def _normalized(self) -> list[int]:
        """The positions of the leaves that VecNormalize takes."""
        boxes = {p.leaf.name: place for place, p in enumerate(self.shapes.parts) if p.leaf.kind == "box"}
        names = self.config.vecnormalize.keys
        for name in set(names or ()) - boxes.keys():
            raise InputError(f"agent.vecnormalize.keys has '{name}', not a Box leaf. {suggest(name, boxes)}")
        places = [place for place in boxes.values() if not self.shapes.parts[place].image]
        return (places if names is None else [boxes[name] for name in names]) * self.config.normalize_obs

    def _running(self, normalizer: Any) -> dict[int, Any]:
        return {
            place: normalizer.obs_rms[self.shapes.parts[place].key]
            if self.shapes.nested
            else normalizer.obs_rms
            for place in self._normalized()
        }

    def _statistics(self) -> list[tuple[Any, Any]]:
        """Each of VecNormalize's running means, after its copy among the weights."""
        normalizer, inputs = self.model.get_vec_normalize_env(), self.policy.inputs
        known = inputs.get_submodule("statistics")
        pairs = [(known.get_submodule(str(place)), each) for place, each in self._running(normalizer).items()]
        return pairs + ([(self.returns, normalizer.ret_rms)] if self.returns else [])

    def _build(self, policy: Any, lesson: Lesson | None, **arguments: Any) -> Any:
        config, wanted, algorithm = self.config, self.config.vecnormalize, self.algorithm()
        self.view = View(self.shapes, lesson, config.clip_reward)
        env: Any = self.view
        if self.shapes.nested or self.shapes.parts[0].image:
            env = _AlreadyChannelsFirst(env)
        if (places := self._normalized()) or config.normalize_reward:
            env = VecNormalize(
                env,
                norm_obs=bool(places),
                norm_reward=config.normalize_reward,
                clip_obs=wanted.clip_obs,
                clip_reward=wanted.clip_reward,
                gamma=config.gamma if wanted.gamma is None else wanted.gamma,
                epsilon=wanted.epsilon,
                norm_obs_keys=[self.shapes.parts[place].key for place in places]
                if self.shapes.nested
                else None,
            )
        arguments = algorithm_arguments(algorithm, config, self.shapes) | arguments
        try:
            return algorithm(policy, env, **arguments)
        except (AssertionError, TypeError, ValueError, RuntimeError) as error:
            hint = " Its convolutions need 36 pixels a side." if "Kernel size" in str(error) else ""
            raise InputError(
                f"SB3's {algorithm.__name__} refused its settings: {describe(error)}{hint}"
            ) from error

    def _capacity(self, lesson: Lesson) -> int:
        """No more than the run can fill, so that a longer one that resumes it finds the rows in order."""
        rows = self.config.rollout_steps * lesson.num_envs
        capacity = min(lesson.memory.config.capacity, (lesson.total_steps or math.inf) + 2 * rows)
        if (size := capacity * self._row_bytes) > (ram := usable_ram()):
            raise InputError(
                f"SB3's replay buffer needs {size / 1e9:,.1f} GB and this machine has {ram / 1e9:.1f} GB. "
                f"Set memory.capacity={ram // 2 // self._row_bytes} or less."
            )
        return int(capacity)

    def _check_rollout(self, rows: int) -> None:
        # Beside each observation SB3 keeps an action and six numbers, all of 4 bytes or more.
        size = rows * (sum(part.leaf.example.nbytes for part in self.shapes.parts) + 28)
        if size > usable_ram():
            raise InputError(
                f"SB3's rollout buffer needs {size / 1e9:,.1f} GB, too much for this machine. "
                "Lower agent.rollout_steps or env.num_envs."
            )

    def begin(self, lesson: Lesson) -> None:
        config, rows = self.config, self.config.rollout_steps * lesson.num_envs
        check_memory(lesson.memory, config.replays)
        sizes = {"buffer_size": self._capacity(lesson)} if config.replays else {}
        if not config.replays:
            self._check_rollout(rows)
        batch_size = config.plan(rows)[0]
        if "batch_size" in config.names:
            sizes["batch_size"] = batch_size
        elif batch_size < rows:
            raise InputError("SB3's A2C learns from the whole rollout at once. Set agent.batch_size=all.")
        self.model = model = self._build(lambda *_, **__: self.sb3, lesson, device=lesson.device, **sizes)
        if hasattr(self, "log_temperature"):
            model.log_ent_coef.data = self.log_temperature
        model.action_space.seed(int(lesson.rng.integers(2**31)))
        model.set_logger(Logger(None, []))
        # The schedules are rlx's, so SB3's own idea of progress is never read.
        _, self._callback = model._setup_learn(lesson.total_steps or 1)
        self.schedule({"epsilon": config.epsilon} if "epsilon" in config.names else {})
        for kept, running in self._statistics():
            kept.take(running)
        self._in_step = False

    def schedule(self, values: dict[str, float]) -> None:
        model = self.model
        for name, value in values.items():
            if name in ("lr", "clip", "epsilon"):
                attribute = {"lr": "lr_schedule", "clip": "clip_range", "epsilon": "exploration_schedule"}[
                    name
                ]
                setattr(model, attribute, lambda _, value=value: value)
                if name == "epsilon":
                    model.exploration_rate = value
            elif name == "noise":
                for noise in state.noises(model):
                    noise._sigma[...] = value
            elif name == "clip_reward":
                self.view.clip_reward = value
            else:
                setattr(model, self.config.names[name], value)

    def _catch_up(self) -> None:
        """Give SB3 the statistics and the observations, which a checkpoint may have replaced."""
        for kept, running in self._statistics():
            kept.give(running)
        raw, normalizer = self.view.reset(), self.model.get_vec_normalize_env()
        self.model._last_original_obs = raw
        self.model._last_obs = normalizer.normalize_obs(raw) if normalizer else raw
        self._in_step = True

    def collect(self) -> None:
        model = self.model
        if not self._in_step:
            self._catch_up()
        try:
            if self.config.replays:
                arguments = model.train_freq, model.replay_buffer, model.action_noise, model.learning_starts
                model.collect_rollouts(model.env, self._callback, *arguments)
            else:
                model.collect_rollouts(model.env, self._callback, model.rollout_buffer, model.n_steps)
        finally:
            for kept, running in self._statistics():
                kept.take(running)

    def learn(self) -> dict[str, float]:
        model = self.model
        if not self.config.replays:
            model.train()
        elif model.num_timesteps > model.learning_starts:
            model.train(gradient_steps=model.gradient_steps, batch_size=model.batch_size)
        self.sb3.set_training_mode(False)
        logged = {
            "total" if name == "loss" else name.removesuffix("_loss"): float(value)
            for key, value in model.logger.name_to_value.items()
            if key.startswith("train/") and (name := key.removeprefix("train/")) not in _NOT_LOSSES
        }
        model.logger.dump()
        return logged

    def adopt(self, model: Any, statistics: Mapping[str, Any], returns: Any) -> None:
        """Take over from a loaded model. `statistics` has its VecNormalize's running means, by leaf."""
        self.model.set_parameters(model.get_parameters())
        self.sb3.set_training_mode(False)
        self.model.num_timesteps, self.model._n_updates = model.num_timesteps, model._n_updates
        if hasattr(self, "log_temperature"):
            self.get_buffer("log_temperature").copy_(model.log_ent_coef.detach())
        wanted = [statistics[self.shapes.parts[place].leaf.name] for place in self._normalized()]
        for (kept, _), running in zip(self._statistics(), [*wanted, returns], strict=False):
            kept.take(running)

    def cut_episodes(self, copies: list[int]) -> None:
        state.cut_episodes(self.model, copies)

    def full_bytes(self) -> int:
        return sum(values.nbytes for _, values in state.replay_arrays(self.model))

    def training_state(self) -> dict[str, Any]:
        return state.save(self.model)

    def load_training_state(self, saved: dict[str, Any]) -> None:
        state.load(self.model, saved)
        self._in_step = False


class _AlreadyChannelsFirst(VecTransposeImage):
    """Keeps SB3 from guessing the order of an image's axes, which `env.image_layout` has settled."""

    def __init__(self, env: Any) -> None:
        super(VecTransposeImage, self).__init__(env)
        self.skip = True
