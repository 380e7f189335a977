"""A policy that plays episodes, outside training."""

import torch

from rlx.core.spaces import Arrays
from rlx.nn.policy import Policy
from rlx.ops.noise import Noise


class Player:
    """Acts for `batch` episodes at once, and keeps their recurrent state. With a seed it explores."""

    def __init__(self, policy: Policy, batch: int, stochastic_seed: int | None = None) -> None:
        self.policy, self.batch = policy, batch
        self.device = policy.hp.values.device
        self.noise = None
        if stochastic_seed is not None:
            self.noise = Noise(torch.Generator(self.device).manual_seed(stochastic_seed))
        self.reset()

    def reset(self) -> None:
        """Start new episodes."""
        self.state = self.policy.first_state(self.batch, exploring=self.noise is not None)

    @torch.inference_mode()
    def act(self, obs: Arrays) -> Arrays:
        given = {
            name: torch.as_tensor(values, device=self.device) for name, values in (obs | self.state).items()
        }
        actions, kept = self.policy(given, self.noise)
        self.state = {name: kept[f"next_{name}"].cpu().numpy() for name in self.state}
        return {name: values.cpu().numpy() for name, values in actions.items()}
