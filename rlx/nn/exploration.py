"""The ways of exploring that `agent.exploration` selects. None of this is in an exported policy."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from rlx.core.errors import InputError
from rlx.nn.actions import needs_discrete
from rlx.nn.heads import EpsilonGreedy, Head
from rlx.nn.hyper import Hyper
from rlx.nn.inputs import Tensors
from rlx.nn.state_dependent import StateDependent
from rlx.ops.noise import Noise


class Explorer(nn.Module):
    """The head's own way. For an agent that replays, every way is random during the warm-up."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config = config
        self.state: dict[str, tuple[int, ...]] = {}
        """The shapes of what it keeps for each env copy. That is zero when an episode starts."""

    def scores(self, actor: nn.Module, features: Tensors) -> Tensor:
        return actor(features)

    def choose(self, head: Any, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        return head.explore(scores, noise, hp)

    def forward(self, head: Head, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        """The `action`, what else to store with it, and its state with `next_` in front."""
        kept = self.choose(head, scores, state, noise, hp)
        if self.config and self.config.replays:
            kept["action"] = torch.where(hp.warming_up > 0, head.random(scores, noise), kept["action"])
        return kept


class Epsilon(Explorer):
    def choose(self, head: Head, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        if self.config.exploit == "random":
            return {"action": head.random(scores, noise)}
        greedy = self.config.exploit == "greedy"
        usual = head.greedy(scores) if greedy else head.distribution(scores).sample(noise)
        exploring = noise.uniform(len(scores), 1) < hp.epsilon
        return {"action": torch.where(exploring, head.random(scores, noise), usual)}


class AddedNoise(Explorer):
    """Gaussian noise, or an Ornstein-Uhlenbeck process with a time step of 1."""

    def __init__(self, config: Any, head: Head) -> None:
        super().__init__(config)
        if config.exploration == "ou":
            self.state = {"explore.offset": (sum(head.sizes),)}

    def choose(self, head: Head, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        action, kept = head.greedy(scores), {}
        offset = hp.noise * noise.normal(*action.shape)
        if self.state:
            kept["next_explore.offset"] = offset = offset + (1 - hp.noise_theta) * state["explore.offset"]
        return kept | {"action": (action + offset).clamp(-1, 1)}


class HeldDirections(Explorer):
    """gSDE: each copy keeps one draw of the noise's weights for `noise_every` steps."""

    def __init__(self, config: Any, head: StateDependent) -> None:
        super().__init__(config)
        self.state = {"explore.directions": tuple(head.output.log_std.shape), "explore.age": (1, 1)}

    def choose(self, head: Any, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        held, age = state["explore.directions"], state["explore.age"]
        directions = torch.where(age == 0, noise.normal(*held.shape), held)
        action = head.along(scores, directions)
        return {
            "action": action,
            "log_prob": head.distribution(scores).log_prob(action),
            "next_explore.directions": directions,
            "next_explore.age": (age + 1) * (age + 1 < self.config.noise_every),
        }


class ParameterNoise(Explorer):
    """Acts greedily with a perturbed copy of the actor (Plappert et al. 2018)."""

    scale: Tensor

    def __init__(self, config: Any, actor: nn.Module) -> None:
        super().__init__(config)
        self.perturbed = copy.deepcopy(actor).requires_grad_(False)
        self.register_buffer("scale", torch.tensor(0.05))

    def scores(self, actor: nn.Module, features: Tensors) -> Tensor:
        return self.perturbed(features)

    def choose(self, head: Head, scores: Tensor, state: Tensors, noise: Noise, hp: Hyper) -> Tensors:
        return {"action": head.greedy(scores)}

    @torch.no_grad()
    def redraw(self, actor: nn.Module, head: Head, features: Tensors, hp: Hyper) -> None:
        """Perturb afresh, and move the scale so that actions stray by about `hp.noise`."""
        for noisy, plain in zip(self.perturbed.parameters(), actor.parameters(), strict=True):
            noisy.copy_(plain + self.scale * torch.randn_like(plain) if plain.ndim > 1 else plain)
        gap = torch.sub(
            *(head.greedy(head.masked(net(features), features)) for net in (self.perturbed, actor))
        )
        strayed = gap.square().mean().sqrt() if needs_discrete(head.actions) else (gap != 0).float().mean()
        self.scale.mul_(torch.where(strayed > hp.noise, 1 / 1.01, 1.01)).clamp_(1e-4, 10)


def make_explorer(config: Any, actor: nn.Module, head: Head) -> Explorer:
    way = "epsilon" if config.exploration == "own" and isinstance(head, EpsilonGreedy) else config.exploration
    boxes = [leaf.kind == "box" for leaf in head.actions]
    refusal = f"agent.exploration={way} cannot explore the actions {head.actions.space}"
    if way == "epsilon":
        if any(boxes):
            raise InputError(f"{refusal}: it needs discrete ones. Use gaussian, ou or parameter.")
        return Epsilon(config)
    if getattr(config, "exploit", "greedy") != "greedy":
        raise InputError(f"agent.exploit={config.exploit} goes with agent.exploration=epsilon, not {way}.")
    if way in ("gaussian", "ou"):
        if not all(boxes):
            raise InputError(f"{refusal}: it needs Box ones. Use epsilon or parameter.")
        return AddedNoise(config, head)
    if way == "gsde":
        if not isinstance(head, StateDependent):
            raise InputError(f"{refusal} with this agent, whose head is not StateDependent. Use ppo or sac.")
        return HeldDirections(config, head)
    return ParameterNoise(config, actor) if way == "parameter" else Explorer(config)
