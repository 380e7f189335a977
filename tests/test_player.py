"""Greedy acting replays the policy's operators, and must give what the policy itself gives."""

import numpy as np
import pytest
import torch
from helpers import small

from rlx.engine.player import Player
from rlx.engine.tape import Tape
from rlx.testing.contract import built

SPACES = "env.id=odd_envs:Spaces-v0"


@pytest.mark.parametrize(
    "settings",
    [
        ("ppo", SPACES, "env.kwargs={obs:nested,action:nested}", "network=transformer"),
        ("ppo", SPACES, "env.kwargs.obs=camera", "network=lstm", "network.layer_norm=true"),
        ("dqn", "env.id=Taxi-v4", "agent.dueling=true"),
        ("sac", "env.id=Pendulum-v1", "agent.normalize_obs=true"),
    ],
)
def test_a_player_gives_the_policys_own_bits(settings):
    with built(*small(*settings)) as trainer:
        policy, layout = trainer.agent.policy, trainer.eval_env.observations
        layout.space.seed(0)
        player, state, calls, pairs = Player(policy, 3), policy.first_state(3), [], []
        policy.register_forward_hook(lambda *_: calls.append(1))
        for _ in range(4):
            obs = layout.stack([layout.space.sample() for _ in range(3)])
            with torch.no_grad():
                actions, kept = policy.forward({k: torch.from_numpy(v) for k, v in (obs | state).items()})
                state = {name: kept[f"next_{name}"].numpy() for name in state}
                expected = {name: values.numpy() for name, values in actions.items()} | state
                pairs.append((player.act(obs) | player.state, expected))
                for weights in policy.parameters():
                    weights.add_(torch.randn_like(weights), alpha=0.1)
        for found, expected in pairs:
            np.testing.assert_equal(found, expected)
        assert len(calls) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x + 1 if x.sum() > 0 else x,
        lambda x: x * x.tolist()[0],
        lambda x: x * float(x.numpy()[0]),
        lambda x: x + torch.from_numpy(np.ones(2)),
        lambda x: x + torch.rand(2),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
    ],
)
def test_what_depends_on_values_is_not_replayed(function):
    tape = Tape([given := torch.ones(2)])
    tape.record(lambda: function(given))
    assert not tape.whole


def test_changes_in_place_are_replayed():
    tape = Tape([given := torch.ones(2)])
    result = tape.record(lambda: torch.zeros(2).add_(given).mul_(2))
    given.fill_(3)
    tape.play()
    assert tape.whole
    assert result.tolist() == [6, 6]
