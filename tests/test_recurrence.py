import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import onnx_actions, rounds, small, train

from rlx.app import launch
from rlx.core import InputError
from rlx.nn import Recurrent
from rlx.testing.contract import built, onnx_returns, same_weights

RECALL = "env.id=task_envs:Recall-v0", "env.num_envs=8", "network.recurrent_width=16"
LEARNS = {
    "ppo": ("agent.batch_size=128", "agent.epochs=4", "agent.lr=1e-2", "steps=3200"),
    "dqn": (
        "agent.batch_size=64",
        "agent.updates=8",
        "agent.lr=1e-2",
        "agent.target_every=128",
        "steps=2560",
    ),
}


@pytest.mark.parametrize(("cell", "theirs"), [("gru", torch.nn.GRU), ("lstm", torch.nn.LSTM)])
def test_a_sequence_agrees_with_torch_and_restarts_where_it_does_not_carry(cell, theirs):
    torch.manual_seed(0)
    ours, theirs = Recurrent(cell, 3, 4), theirs(3, 4)
    with torch.no_grad():
        for layer, side in ((ours.from_input, "ih"), (ours.from_state, "hh")):
            layer.weight.copy_(getattr(theirs, f"weight_{side}_l0"))
            layer.bias.copy_(getattr(theirs, f"bias_{side}_l0"))
    values, stored = torch.randn(5, 2, 3), torch.randn(len(ours.names), 5, 2, 4)
    carry = torch.tensor([False, True, True, False, True])[:, None].expand(5, 2)
    inputs = dict(zip(ours.names, stored.flatten(1, 2), strict=True)) | {"carry": carry}

    def from_step(first, end):
        state = tuple(stored[:, first, None])
        return theirs(values[first:end], state if cell == "lstm" else state[0])[0]

    expected = torch.cat([from_step(0, 3), from_step(3, 5)]).flatten(0, 1)
    torch.testing.assert_close(ours(values.flatten(0, 1), inputs), expected)


def test_sequences_give_what_the_policy_gave_step_by_step():
    with built(
        *small("ppo", *RECALL, "network=lstm", "agent.rollout_steps=6", "agent.normalize_obs=false")
    ) as t:
        t.learner.memory.add(t.learner.prepare(t.collector.collect(lambda: False)))
        for fields in t.learner.memory.batches(3):
            assert fields["carry"].shape == (8, 2)
            batch = t.learner.update.batch({name: torch.tensor(values) for name, values in fields.items()})
            log_prob = t.agent.head.distribution(t.agent.actor(batch.obs)).log_prob(batch.action)
            torch.testing.assert_close(log_prob, batch.log_prob)
            assert not batch.obs["state.h0"][batch.obs["obs.clock"][:, 0] == 0].any()


@pytest.mark.parametrize(("agent", "network", "masked"), [("ppo", "lstm", "obs"), ("dqn", "gru", "info")])
def test_it_remembers_and_never_takes_a_masked_action(agent, network, masked, capfd):
    """The env fails on a masked action, in the warm-up, exploration and evaluation."""
    run = train(
        agent,
        *RECALL,
        f"network={network}",
        f"env.kwargs.masked={masked}",
        *LEARNS[agent],
        "eval.every=null",
        "eval.episodes=40",
    )
    assert run.summary()["eval_return_mean"] == 1
    runtime = onnxruntime.InferenceSession(run.policy_file)
    assert "onnxruntime" not in capfd.readouterr().err  # It warned of the clock's one-hot.
    states = ["state.h0", "state.c0"][: 1 + (network == "lstm")]
    assert {each.name for each in runtime.get_inputs()} == {"obs.cue", "obs.clock", "action_mask", *states}
    assert [each.name for each in runtime.get_outputs()] == ["action", *(f"next_{name}" for name in states)]
    for size in (1, 7):
        allowed = np.arange(size) % 4
        given = {"obs.cue": np.ones((size, 1), np.float32), "obs.clock": np.zeros(size, int)}
        given |= {name: np.zeros((size, 16), np.float32) for name in states}
        outputs = onnx_actions(run.policy_file, action_mask=np.eye(4, dtype=np.int8)[allowed], **given)
        assert outputs["action"].tolist() == allowed.tolist()
        assert outputs["next_state.h0"].shape == (size, 16)


def test_an_exported_policy_remembers_and_a_stop_in_mid_episode_resumes_exactly():
    settings = (
        *RECALL,
        "network=lstm",
        "agent.rollout_steps=5",
        "memory=prioritized",
        "agent.schedules.epsilon=null",
        "memory.schedules.beta=null",
    )
    whole, cut = train("dqn", *settings, "steps=160"), train("dqn", *settings, "steps=80")
    assert same_weights(launch.resume(str(cut.path), ["steps=160"]), whole)
    summary = whole.summary()
    seeds = range(summary["eval_seed"], summary["eval_seed"] + 2)
    assert (
        np.mean(onnx_returns(whole.policy_file, gym.make("task_envs:Recall-v0"), seeds))
        == summary["eval_return_mean"]
    )


@pytest.mark.parametrize("agent", ["a2c", "discrete_sac", "random", "constant"])
def test_other_agents_keep_to_the_mask(agent):
    more = {"a2c": ["network=gru"], "discrete_sac": ["agent.warmup=64"], "constant": ["agent.action=2"]}
    with built(
        f"agent={agent}", *RECALL, "env.kwargs.masked=info", "agent.rollout_steps=8", *more.get(agent, [])
    ) as t:
        rounds(t, 3)
        assert set(t.collector.chunk["action"].ravel()) == ({0} if agent == "constant" else {0, 1, 3})


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_nested_mask_holds_for_a_container_action(agent):
    with built(*small(agent, "env.id=task_envs:Panel-v0")) as trainer:
        rounds(trainer, 3)
        assert trainer.collector.steps == 48


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("sac", "env.id=Pendulum-v1"), "recurrent, and agent=sac .* Use ppo, a2c or dqn"),
        (("ppo", "agent.share_network=false"), "Set agent.share_network=true"),
        (("ppo", "memory.sequence=5"), "does not divide the batch of 16"),
    ],
)
def test_wirings_that_cannot_carry_state_are_refused(overrides, message):
    with pytest.raises(InputError, match=message), built(*small(*overrides, "network=lstm")):
        pass
