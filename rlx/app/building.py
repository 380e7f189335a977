"""Making a run's parts from its plan."""

import contextlib
import functools
import logging
import math
from collections.abc import Callable
from typing import Any, Self

import torch

from rlx.app import policies, provenance
from rlx.app.callbacks import Callbacks
from rlx.app.display import Display
from rlx.app.plan import Plan
from rlx.app.stored import is_fit
from rlx.core import own_files
from rlx.core.env import Env
from rlx.core.errors import InputError, require, suggest
from rlx.core.spaces import Arrays
from rlx.engine import hardware
from rlx.engine.accelerate import check_compiler
from rlx.engine.assembly import Spaces, make_agent, make_trainer, update_work
from rlx.engine.evaluation import evaluate, periodic_seeds
from rlx.engine.fleet import Actors
from rlx.engine.learner import Learner
from rlx.engine.loop import Trainer
from rlx.io import datasets
from rlx.io.run_folder import RunFolder
from rlx.nn.agent import Agent
from rlx.nn.inputs import image_layouts
from rlx.nn.self_taught import SelfTaught

log = logging.getLogger(__name__)


class Built:
    """Building one writes nothing, so a config that cannot work leaves no folder behind."""

    def __init__(self, plan: Plan, env: Env, display: Display, earlier: dict[str, Any] | None = None) -> None:
        """`earlier` is the machine of the run that is being resumed."""
        self.plan = plan
        self.env = env
        self.display = display
        self.on_running: Callable[[RunFolder], None] = lambda folder: None
        config = plan.run
        if config.tracking.tensorboard:
            require("tensorboard", "tensorboard", "tracking.tensorboard=true")
        with contextlib.ExitStack() as stack:
            spaces = env.observations, env.actions
            dataset = datasets.read(config.dataset, *spaces, plan.mask_key) if config.dataset else None
            self.dataset_hash = datasets.fingerprint(config.dataset) if config.dataset else None
            self.layouts = image_layouts(env.observations, plan.env.config.image_layout, env.stacked)
            # On one thread, because orthogonal initialisation depends on how many there are.
            with hardware.tuned(1):
                agent, work = self._make_agent()
            self.work = work
            if (devices := config.learner.devices) > 1 and (
                isinstance(agent, SelfTaught) or is_fit(plan.as_dict())
            ):
                raise InputError(
                    "A fit, or an agent that does its own updates, cannot share them. Drop learner.devices."
                )
            keeps_cpu = earlier and config.device == "auto" and earlier["device"] == "cpu"
            device = hardware.choose_device(
                "cpu" if keeps_cpu else config.device, work if devices == 1 else math.inf
            )
            keeps_threads = earlier and config.threads == "auto"
            threads = (
                earlier["threads"]
                if earlier and keeps_threads
                else hardware.choose_threads(config.threads, work, devices if device.type == "cpu" else 1)
            )
            self.most_threads = hardware.most_threads(config.threads, threads)
            check_compiler(config.compile, device.type)
            self.machine = provenance.machine(device, threads) | ({"devices": devices} if devices > 1 else {})
            stack.enter_context(hardware.tuned(threads))
            self.trainer = self._make_trainer(agent, device, dataset, stack)
            self._check_metric()
            self.callbacks = Callbacks(plan, self.trainer)
            self.code = own_files.imported()
            self._stack = stack.pop_all()

    def _make_agent(self) -> tuple[Agent, float]:
        """The agent, and the work of one of its updates."""
        agent = self._agent_maker()(self.env)
        return agent, update_work(agent, self.env, self.env.num_envs * (self.plan.actors or 1))

    def _agent_maker(self) -> Callable[[Env | Spaces], Agent]:
        plan = self.plan
        return functools.partial(
            make_agent, plan.agent, plan.network, layouts=self.layouts, seed=plan.run.seed
        )

    def _make_trainer(
        self, agent: Agent, device: torch.device, dataset: Arrays | None, stack: contextlib.ExitStack
    ) -> Trainer:
        plan, actors = self.plan, None
        self.eval_env = stack.enter_context(policies.make_eval_env(plan, periodic_seeds(plan.run.eval)))
        if plan.actors:
            source = stack.enter_context(contextlib.closing(plan.source.build(self.env.files)))
            actors = Actors(source, plan.env.build, self._agent_maker())
        make_learner = self._leader_maker(stack) if plan.run.learner.devices > 1 else Learner
        envs = self.env, self.eval_env
        return make_trainer(plan.run, agent, plan.memory, *envs, device, dataset, actors, make_learner)

    def _leader_maker(self, stack: contextlib.ExitStack) -> Callable[..., Learner]:
        from rlx.engine.team import Leader, Team

        plan, spaces = self.plan, Spaces(self.env.observations, self.env.actions)
        plugins = tuple((choice.kind, choice.target) for choice in (plan.agent, plan.network))
        team = Team(plan.run.learner.devices, functools.partial(self._agent_maker(), spaces), plugins)
        log.info("%d processes share each update, which therefore runs eagerly.", team.size)
        return lambda *arguments: stack.enter_context(contextlib.closing(Leader(team, *arguments)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _check_metric(self) -> None:
        config = self.plan.run.eval
        metric = config.metric.removeprefix("eval/")
        if metric not in ("return", "length"):
            found = evaluate(
                self.trainer.agent.policy, self.eval_env, periodic_seeds(config), config.max_steps
            )
            if metric not in found.means():
                hint = suggest(metric, found.means())
                raise InputError(f"eval.metric={metric} is not in the env's info at an episode's end. {hint}")

    def disk_bytes(self) -> int:
        """About the most that the run's folder will hold."""
        config = self.plan.run.checkpoint
        weights = sum(tensor.nbytes for tensor in self.trainer.agent.state_dict().values())
        resumable = 3 * weights + self.trainer.learner.memory.full_bytes()
        # The best checkpoint, the policy and MLflow's copy of it; and the logs.
        return (config.keep if config.every else 1) * resumable + 3 * weights + 300_000
