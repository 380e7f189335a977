import typing

import numpy as np
import pytest
import torch
from helpers import rounds, small, train
from rlx.plugins.networks.blocks import Attention

from rlx.core import InputError
from rlx.core.network_config import Activation, Init
from rlx.core.state import capture
from rlx.engine.accelerate import accelerate
from rlx.nn import activation, initialised
from rlx.testing.contract import built

X = np.array([[-2.0, 0.5]])
SIGMOID = 1 / (1 + np.exp(-X))
VALUES = {
    "linear": X,
    "relu": [[0, 0.5]],
    "leaky_relu": [[-0.6, 0.5]],
    "crelu": [[0, 0.5, 2, 0]],
    "elu": [[np.exp(-2) - 1, 0.5]],
    "selu": [[1.0507 * 1.6733 * (np.exp(-2) - 1), 1.0507 * 0.5]],
    "gelu": [[-2 * 0.02275, 0.5 * 0.69146]],
    "sigmoid": SIGMOID,
    "swish": X * SIGMOID,
    "softmax": np.exp(X) / np.exp(X).sum(),
    "softplus": np.log(1 + np.exp(X)),
    "softsign": [[-2 / 3, 1 / 3]],
    "tanh": np.tanh(X),
}
SPACES = "env.id=odd_envs:Spaces-v0"


@pytest.mark.parametrize("name", typing.get_args(Activation))
def test_activations(name):
    layer, width = activation(name, 0.3, 2)
    np.testing.assert_allclose(layer(torch.tensor(X)), VALUES[name], rtol=2e-4)
    assert width == np.shape(VALUES[name])[1]


@pytest.mark.parametrize("name", typing.get_args(Init))
def test_initialisers(name):
    spreads = {"uniform": (3 * 100) ** -0.5, "xavier": (2 / 400) ** 0.5, "he": (2 / 100) ** 0.5}
    spreads |= {"orthogonal": (2 / 300) ** 0.5, "normal": 0.02, "zeros": 0}
    layer = initialised(torch.nn.Linear(100, 300), name)
    assert layer.weight.std().item() == pytest.approx(spreads[name.partition("_")[0]], rel=0.03)
    assert layer.bias.any() == (name == "uniform")


def test_attention_agrees_with_torch():
    ours, theirs, tokens = (
        Attention(6, 2),
        torch.nn.MultiheadAttention(6, 2, batch_first=True),
        torch.randn(3, 5, 6),
    )
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = ours.into.weight, ours.into.bias, ours.out
    torch.testing.assert_close(ours(tokens), theirs(tokens, tokens, tokens)[0])


def count(module):
    return sum(weights.numel() for weights in module.parameters())


def test_the_published_cnns_have_their_sizes():
    def conv(before, after, kernel=3):
        return after * (before * kernel**2 + 1)

    impala = conv(3, 16) + 4 * conv(16, 16) + conv(16, 32) + 9 * conv(32, 32) + 16 * (32 * 5 * 6 + 1)
    nature = conv(3, 32, 8) + conv(32, 64, 4) + conv(64, 64) + 512 * (64 * 1 * 2 + 1) + 16 * 513
    for network, size in (("impala", impala), ("nature", nature)):
        with built(*small("dqn", SPACES, "env.kwargs.obs=hwc", f"network={network}")) as trainer:
            assert count(trainer.agent.q[0]) == size


@pytest.mark.parametrize("obs", ["nested", "camera"])
def test_the_transformer_takes_every_kind_of_input(obs):
    with built(*small("ppo", SPACES, f"env.kwargs.obs={obs}", "network=transformer")) as trainer:
        # Two numbers of `speed` and 8 x 8 patches; or a category, two rows, three bits and two categories.
        assert (
            sum(stream.shape[0] for stream in trainer.agent.actor[0].streams)
            == {"camera": 66, "nested": 8}[obs]
        )
        rounds(trainer, 1)
        assert np.isfinite(trainer.learner.drain_metrics()["loss/total"])


EVERY_LAYER = (
    *(SPACES, "env.kwargs.obs=camera", "network=layers"),
    "network.streams={image:[{type:conv,size:2,kernel:3,activation:crelu},{type:pool,kernel:2,mode:mean},"
    "{type:norm},{type:pool,kernel:2},{type:dense,size:4,init:he_normal}],vector:[{type:tokens,size:4},"
    "{type:conv,size:4,kernel:1},{type:residual,layers:[{type:attention,heads:2}]},{type:pool}]}",
    "network.layers=[{type:norm,mode:rms},{type:dropout,rate:0.3},{type:gru,size:4},"
    "{type:activation,activation:leaky_relu,slope:0.2}]",
    "memory.sequence=2",
)


def test_every_layer_trains_and_exports():
    run = train("ppo", *EVERY_LAYER)
    assert run.summary()["status"] == "finished"
    assert run.policy_file.exists()


@pytest.mark.slow
def test_every_layer_compiles_and_agrees_with_eager():
    weights = []
    settings = (
        "env.kwargs.action=nested",
        "agent.distribution=beta",
        "agent.adam_eps=1e-3",
        "network.layer_norm=true",
    )
    for wanted in (False, True):
        with built(*small("ppo", *EVERY_LAYER, *settings)) as trainer:
            assert accelerate(trainer.steps, wanted, print) is wanted
            rounds(trainer, 2)
            weights.append(capture(trainer.agent))
    for name, eager in weights[0].items():
        np.testing.assert_allclose(weights[1][name], eager, atol=1e-5, err_msg=name)


def test_dropout_is_on_in_updates_alone():
    losses = []
    for rate in (0.0, 0.5):
        with built(
            *small("dqn", "network=layers", f"network.layers=[{{type:dropout,rate:{rate}}}]")
        ) as trainer:
            obs = {"obs": torch.ones(1, 4)}
            rounds(trainer, 1)
            assert torch.equal(trainer.agent.q(obs), trainer.agent.q(obs))
            losses.append(trainer.learner.drain_metrics()["loss/mean_q"])
    assert losses[0] != losses[1]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("layers=[{type:conv,size:4,kernel:3}]", r"layers\.0, a conv layer, gets a vector of shape \(258,\)"),
        ("layers=[{type:residual,layers:[{type:dense,size:3}]}]", r"give that shape back.*\(3,\)"),
        ("layers=[{type:attention}]", "Put a tokens layer before it"),
        (
            "streams={image:[{type:conv,size:4,kernel:17}]}",
            r"'obs.camera', network.streams.image.0.*leave nothing",
        ),
        ("streams={vector:[{type:tokens,size:5},{type:attention,heads:2}]}", "among 2 heads"),
        ("streams={vector:[{type:embedding,size:5}]}", "needs a discrete input"),
        ("streams={imag:[]}", "Did you mean 'image'"),
        ("layers=[{type:dense}]", "a dense layer needs size"),
        ("layers=[{type:dense,size:3,kernel:2}]", "has no kernel"),
        ("layers=[{type:dence,size:3}]", "should be 'dense'"),
    ],
)
def test_a_layer_that_does_not_fit_is_named(setting, message):
    settings = SPACES, "env.kwargs.obs=camera", "network=layers", f"network.{setting}"
    with pytest.raises(InputError, match=message), built(*small("ppo", *settings)):
        pass
