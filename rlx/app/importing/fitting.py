"""Making sure that an env gives a saved model what it was trained on, and that the import acts as it does."""

import logging
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rlx.core.env import Env
from rlx.core.errors import InputError
from rlx.core.spaces import Arrays, Layout, Leaf
from rlx.nn.policy import Policy

log = logging.getLogger(__name__)

_MEND = (
    "Give the env what it had in training: env.wrappers=[...], a frame stack as in "
    "'env.preprocess={obs: [{frame_stack: 4}]}', or env=atari."
)


def _same_bounds(ours: Leaf, theirs: Leaf) -> bool:
    ends = [
        np.clip(end.astype(float), -1e18, 1e18) for leaf in (ours, theirs) for end in (leaf.low, leaf.high)
    ]
    return ours.kind == theirs.kind and np.allclose(ends[:2], ends[2:])


def _layout(ours: Leaf, theirs: Leaf, space: spaces.Space, convolves: bool) -> str | None:
    """How the env's leaf becomes the model's, if it can."""
    if ours.kind != theirs.kind or (ours.categorical and ours.choices != theirs.choices):
        return None
    if is_image_space(space) or (convolves and len(theirs.shape) == 3):
        orders = {theirs.shape: "chw"}
        orders.setdefault((*theirs.shape[1:], theirs.shape[0]), "hwc")
        return orders.get(ours.shape) if (ours.dtype == np.uint8) >= is_image_space(space) else None
    # VecFrameStack joins vectors end to end, and rlx gives them an axis.
    return "flat" if theirs.shape in (ours.shape, (ours.size,)) else None


def layouts(env: Env, model: Any, normalized: bool) -> dict[str, str]:
    """The `env.image_layout` under which the env fits the model."""
    actions = Layout(model.action_space, "action").leaves[0]
    found = env.actions.leaves[0]
    if found.shape != actions.shape or not _same_bounds(found, actions):
        raise InputError(
            f"The model acts in {model.action_space}, and {env.id} in {env.actions.space}. {_MEND}"
        )
    space = model.observation_space
    theirs = Layout(space, "obs")
    refusal = InputError(f"The model observes {space}, and {env.id} gives {env.observations.space}. {_MEND}")
    if [leaf.name for leaf in theirs] != [leaf.name for leaf in env.observations]:
        raise refusal
    chosen = {}
    for ours, leaf in zip(env.observations, theirs, strict=True):
        own = space[leaf.path[0]] if leaf.path else space
        if (layout := _layout(ours, leaf, own, not model.policy.normalize_images)) is None:
            raise refusal
        if not ours.categorical and len(ours.shape) in (2, 3):
            chosen[ours.name] = layout
        if ours.shape == leaf.shape and not normalized and not _same_bounds(ours, leaf):
            log.warning(
                "The bounds of '%s' are not those of training. If a wrapper changed its values, add that "
                "with env.wrappers, or the policy will act wrongly.",
                ours.name,
            )
    return chosen


def statistics(normalizer: Any, model: Any) -> dict[str, Any]:
    """VecNormalize's running means by leaf, in the model's shapes."""
    if not (normalizer and normalizer.norm_obs):
        return {}
    running = normalizer.obs_rms
    saved = (
        {f"obs.{key}": each for key, each in running.items()}
        if isinstance(running, dict)
        else {"obs": running}
    )
    shapes = {leaf.name: leaf.shape for leaf in Layout(model.observation_space, "obs")}
    fitted = {}
    for name, each in saved.items():
        shape = shapes.get(name, ())
        # The Zoo stacks frames after normalising them.
        frames = shape[-1] // each.mean.shape[-1] if shape and each.mean.shape else 1
        mean, var = np.tile(each.mean, frames), np.tile(each.var, frames)
        if mean.shape != shape:
            raise InputError(
                f"The VecNormalize file has '{name}' of shape {each.mean.shape}, and the model observes "
                f"{model.observation_space}. Give the file that was saved with this model."
            )
        fitted[name] = SimpleNamespace(mean=mean, var=var, count=each.count)
    return fitted


@torch.no_grad()
def check_actions(policy: Policy, model: Any, normalizer: Any, seen: list[Arrays]) -> None:
    """Compare with SB3's own way from an observation to an action."""
    obs = {name: np.concatenate([batch[name] for batch in seen]) for name in seen[0]}
    device = policy.hp.values.device
    actions, _ = policy({name: torch.as_tensor(values, device=device) for name, values in obs.items()})[:2]
    [found] = (values.cpu().numpy().astype(float) for values in actions.values())

    running, given = statistics(normalizer, model), {}
    for leaf in Layout(model.observation_space, "obs"):
        values = obs[leaf.name].reshape(-1, *leaf.shape) if len(leaf.shape) == 1 else obs[leaf.name]
        given[leaf.path] = (
            normalizer._normalize_obs(values, running[leaf.name]).astype(np.float32)
            if leaf.name in running
            else values
        )
    wanted, _ = model.predict(
        given.get((), {path[0]: v for path, v in given.items() if path}), deterministic=True
    )
    agree = np.isclose(
        found, wanted.reshape(found.shape), rtol=1e-3, atol=1e-3 * max(1.0, np.abs(found).max())
    )
    if agree.mean() < 0.98:  # A near tie between two choices may fall either way.
        raise InputError("The model cannot be imported: in rlx its actions would not be those of `predict`.")
