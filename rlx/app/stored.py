"""Opening a run that is already on disk."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rlx.app import overrides
from rlx.app.plan import Plan, callbacks_in, check
from rlx.core.env import Env
from rlx.core.errors import InputError
from rlx.core.registry import KINDS
from rlx.core.spaces import MASK
from rlx.io import own_code, secret_settings
from rlx.io.run_folder import RunFolder


@dataclass(frozen=True)
class Stored:
    folder: RunFolder
    summary: dict[str, Any]
    config: dict[str, Any]
    """The run's config with the command's overrides."""
    changed_code: list[str]

    def plan(self, quick: bool = False) -> Plan:
        plan = reopened(check(self.config, quick), self.folder)
        finds_masks = getattr(plan.env.config, "action_mask", None) == "auto"
        if finds_masks and MASK not in self.summary["spaces"]["observations"]:
            # The run may be older than masks, and its policy then takes none.
            config = dataclasses.replace(plan.env.config, action_mask=None)
            return dataclasses.replace(plan, env=dataclasses.replace(plan.env, config=config))
        return plan

    def to_store(self) -> dict[str, Any]:
        """The config with every default filled in."""
        return check(self.config).as_dict()

    def check_spaces(self, env: Env) -> None:
        found = describe_spaces(env)
        for side, leaves in self.summary["spaces"].items():
            if _structure(found[side]) != _structure(leaves):
                raise InputError(
                    f"The {side} of {env.id} do not fit the run's policy.\n"
                    f"The run has {leaves}\nThe env has {found[side]}"
                )


def reopened(plan: Plan, folder: RunFolder) -> Plan:
    """`plan`, with an env that reads the run's own copies of its files."""
    config = plan.env.cls.reopened(plan.env.config, folder.path, folder.config()["env"])
    return dataclasses.replace(plan, env=dataclasses.replace(plan.env, config=config))


def is_fit(config: dict[str, Any]) -> bool:
    return config["env"]["_target_"] == "logs"


def describe_spaces(env: Env) -> dict[str, Any]:
    return {"observations": env.observations.describe(), "actions": env.actions.describe()}


def _structure(leaves: dict[str, Any]) -> list[Any]:
    """What a policy depends on: all of the spaces but the bounds of a Box observation."""
    return [
        (name, leaf["shape"], leaf["dtype"])
        if name.startswith("obs") and leaf["kind"] == "box"
        else (name, leaf)
        for name, leaf in leaves.items()
    ]


def named_modules(config: dict[str, Any]) -> Iterator[str]:
    for part in (*map(config.get, KINDS), *callbacks_in(config).values()):
        if isinstance(part, dict):
            yield str(part.get("_target_")).rpartition(".")[0]
            yield str(part.get("id")).rpartition(":")[0]
            if isinstance(keywords := part.get("policy_kwargs"), dict):
                yield str(keywords.get("features_extractor_class")).rpartition(".")[0]
            for entry in wrappers if isinstance(wrappers := part.get("wrappers"), list) else ():
                for name in entry if isinstance(entry, dict) else [entry]:
                    yield str(name).rpartition(".")[0]


def open_run(
    name: str, arguments: Sequence[str], allowed: Sequence[str], refusal: str, trust: bool
) -> Stored:
    folder = RunFolder.find(name)
    config = overrides.apply(folder.config(), arguments, allowed, refusal)
    if not trust:
        for module in named_modules(config):
            own_code.check_named_module(folder, module)
    return Stored(folder, folder.summary(), config, own_code.use_stored(folder, trust))


def open_to_play(
    name: str, arguments: Sequence[str], episodes: int | None, trust: bool, seeded: bool = True
) -> Stored:
    """A run whose policy is to play. `seeded` says that `eval.seed` chooses the episodes."""
    allowed = ["env", *["eval.seed"] * seeded, "eval.max_steps", "eval.num_envs", "eval.final_episodes"]
    arguments = [*arguments, *[f"eval.final_episodes={episodes}"] * (episodes is not None)]
    run = open_run(name, arguments, allowed, "It is part of the policy or its training.", trust)
    run.config["callback"] = {}  # They belong to training, and need not be installed here.
    run.config.update(secret_settings.revealed(run.folder, run.config, trust))
    run.plan(quick=True)
    return run


def score_line(result: dict[str, Any]) -> str:
    if "fit" in result:
        return f"The simulator's held-out loss is {-result['eval_return_mean']:,.3f}."
    if forecast := result.get("forecast"):
        low, high = forecast["interval"]
        return (
            f"Predicted return {forecast['predicted_return']:,.1f}, between {low:,.1f} and {high:,.1f}, "
            f"against {forecast['logged_return']:,.1f} in the logs, over {forecast['horizon']} steps. "
            f"It spends {forecast['outside_share']:.0%} of them outside the logged data."
        )
    return (
        f"Return {result['eval_return_mean']:,.1f} +/- {result['eval_return_std']:,.1f} over "
        f"{result['eval_episodes']} episodes, from the checkpoint at step {result['checkpoint']:,}."
    )


def check_tracking_uri(stored: str | None, mend: str) -> None:
    """A run from a stranger must not send this user's MLflow credentials to the stranger's server."""
    if stored and not own_code.trusted(stored.encode()):
        raise InputError(
            f"The run logs to {stored}, which you have not used before and which would get your MLflow "
            f"credentials. {mend}"
        )
