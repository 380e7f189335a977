"""The distributions of nodes, how the logs are split and masked, and what a fit learns."""

import numpy as np
import pytest
import torch
from graph_runs import GRAPH, fit_settings, tank, write_tank
from helpers import rounds, write
from scipy import stats

from rlx.core import InputError
from rlx.graph.coding import Decoder, Encoder, Prediction
from rlx.graph.logs import Logs
from rlx.graph.spec import Column, Graph, History, Node
from rlx.graph.windows import Recording
from rlx.ops import Noise
from rlx.testing.contract import built

NUMBER, GRID = Column("x", "continuous"), Column("g", "discrete", 0, 1, 5)
CATEGORY = Column("c", "category", values=(3.0, 7.0, 9.0))
LEARNS = "steps=200", "agent.lr=3e-2", "agent.batch_size=16", "network.hidden=[16]"


def prediction(columns, logged, outputs, rows, components=1):
    decoder = Decoder(columns, np.float32(logged), None, components)
    return Prediction(decoder, torch.tensor(outputs).float().expand(rows, 1, -1), None)


def draws(predicted):
    return predicted.decoder.limits(predicted.sample(Noise(torch.Generator().manual_seed(0))))[:, 0].numpy()


def test_a_number_is_a_mixture_in_the_logs_own_units():
    # The logs have mean 10 and spread 2, and two components start 1 either side.
    predicted = prediction(
        [Column("x", "continuous", -99, 99)], [[8], [12]], [0, np.log(3), -1, 0.5, -1, -2], 4000, 2
    )
    sigmas = predicted.log_stds[0, 0, 0].exp().double().numpy()
    theirs = stats.Mixture(
        [stats.Normal(mu=10 + 2 * mu, sigma=2 * s) for mu, s in zip((-2, 1.5), sigmas, strict=True)],
        weights=[0.25, 0.75],
    )
    values = draws(predicted)
    assert stats.kstest(values[:, 0], theirs.cdf).pvalue > 0.01
    found = predicted.log_prob(torch.tensor(values)[:, None])[:, 0, 0] - np.log(2)
    np.testing.assert_allclose(found, theirs.logpdf(values[:, 0].astype(float)), atol=1e-3)
    assert predicted.mean()[0].item() == pytest.approx(theirs.mean())


def test_grids_and_categories_have_masses_that_match_their_samples():
    outputs = [*(0, 0.6, -0.3, 0, 0, 0), *(0, 0, 0, 0.0, 1.0, -1.0)]
    values = draws(prediction([GRID, CATEGORY], [[0, 3], [1, 9]], outputs, 20_000))
    tried = np.float32([[0, 3], [0.25, 7], [0.5, 9], [0.75, 3], [1, 3]])
    masses = (
        prediction([GRID, CATEGORY], [[0, 3], [1, 9]], outputs, 5)
        .log_prob(torch.tensor(tried)[:, None])[:, 0]
        .exp()
    )
    assert (masses[:, 0].sum().item(), masses[:3, 1].sum().item()) == pytest.approx((1, 1))
    np.testing.assert_allclose((values[:, None] == tried).mean(0), masses, atol=0.01)
    np.testing.assert_allclose(masses[:3, 1], np.exp([0, 1, -1]) / np.exp([0, 1, -1]).sum(), rtol=1e-5)


def test_a_column_that_is_not_fitted_keeps_its_value_and_a_constant_one_is_harmless():
    columns, logged = [Column("x", "continuous", fit=False), NUMBER], np.float32([[1, 5], [4, 5]])
    predicted = Prediction(
        Decoder(columns, logged, logged - 1, 1), torch.ones(9, 1, 6), torch.tensor([2.0, 5.0])
    )
    assert draws(predicted).tolist() == [[2, 5]] * 9
    assert Encoder([NUMBER, CATEGORY], np.float32([[5, 3], [5, 7]]))(torch.tensor([5.0, 9.0])).tolist() == [
        0,
        0,
        0,
        1,
    ]


def recording(lengths, missing=()):
    nodes = {"x": Node("x", (NUMBER,)), "next_x": Node("next_x", (NUMBER,), ("ts_x",))}
    values = np.arange(sum(lengths), dtype=np.float32)[:, None]
    logs = Logs(
        {"x": np.where(np.isin(values, missing), np.nan, values), "next_x": values + 1}, np.cumsum(lengths)
    )
    return Recording(Graph(nodes, {"ts_x": History("x", 2, 2)}), logs)


def test_the_halves_are_whole_trajectories_or_else_blocks_of_time():
    assert recording([3, 2, 2, 3]).half.tolist() == [0] * 3 + [1] * 2 + [0] * 2 + [1] * 3
    assert recording([20]).half.tolist() == [0, 0, 1, 1] * 5
    assert recording([90, 10]).half.mean() == 0.5


def test_windows_stop_at_an_end_and_missing_values_are_masked_and_never_filled_across_one():
    made = recording([4, 4], missing=[1, 4])
    assert made.usable["next_x"].tolist() == [1, 0, 0, 1, 0, 0, 1, 1]
    assert made.filled.values["x"][:, 0].tolist() == pytest.approx([0, 0, 2, 3, 23 / 6, 5, 6, 7])
    fields = made.windows(np.array([[0, 3, 6]]), 3)
    assert fields["usable/next_x"][:, 0].T.tolist() == [[1, 0, 0], [1, 0, 0], [1, 1, 0]]
    assert fields["start/#past:ts_x"].ravel().tolist() == [0, 2, 5]


def fitted(*more):
    with built(*fit_settings(*LEARNS, *more)) as trainer:
        for _ in range(4):
            rounds(trainer, 5)
            trainer.agent.validate()
        return trainer.agent.simulator


def outflow_error(simulator):
    level, valve = np.float32([[2.0], [2.0], [3.0]]), np.float32([[0.2], [0.7], [0.5]])
    stepped = simulator.step({"level": level, "valve": valve, "rain": 0 * level, "gain": 0 * level})
    return np.abs(level + 0.1 - stepped["next_level"] - 0.25 * valve * level).max()


def test_a_latent_node_is_learned_through_the_expert_function_that_it_feeds_despite_gaps():
    logs = {name: values for name, values in tank().items() if name != "outflow"}
    logs["level"][::7] = logs["valve"][::11] = np.nan
    write_tank(logs=logs)
    simulator = fitted()
    assert simulator.latent == ["outflow"]
    assert outflow_error(simulator) < 0.03


def test_adversarial_imitation_learns_too():
    write_tank(GRAPH.replace("level: {ts: 3}", "level: {ts: 3}\n    outflow: {loss_type: mae}"))
    assert outflow_error(fitted("agent=adversarial", "agent.horizon=1", "agent.judge_width=8")) < 0.05


def test_each_half_is_judged_on_the_other_and_keeps_its_best_weights():
    write_tank()
    with built(*fit_settings("agent.patience=2", "agent.lr=0")) as trainer:
        agent, half = trainer.agent, trainer.agent.recording.half
        trajectory = trainer.agent.recording.logs.starts
        for fields, sides in (
            (next(trainer.learner.memory.batches(1)), [0, 0, 1, 1]),
            (agent._checked, [1, 1, 0, 0]),
        ):
            assert (
                half[trajectory[fields["value/#trajectory"].astype(int)]][..., 0] == np.array(sides)
            ).all()
        first = agent.validate()["return"]
        with torch.no_grad():
            agent.model.learned["outflow"].ensemble.module.last.bias += 5
        assert (agent.validate()["return"], trainer.done) == (first, False)
        assert agent.kept.learned["outflow"].ensemble.module.last.bias.abs().max() < 1
        assert (agent.validate()["return"], trainer.done) == (first, True)


OWN_NETWORK = """
from rlx.nn import Flatten, Network

class Plain(Network):
    def __init__(self, config, features):
        super().__init__(config, features)
        self.flatten = Flatten(features)
        self.width = self.flatten.width

    def forward(self, inputs):
        return self.flatten(inputs)

class Theirs: ...
"""


@pytest.mark.parametrize("network", ["mlp", "residual", "transformer", "gru", "lstm", "contextual"])
def test_every_network_fits_a_node(network):
    write_tank(GRAPH + "    valve: {step_input: true, traj_id: true}\n  custom_nodes: {outflow: own.Plain}\n")
    write("own.py", OWN_NETWORK)
    with built(
        *fit_settings(
            f"+network@agent.networks.valve={network}", "agent.components=2", "agent.rollout_steps=2"
        )
    ) as t:
        before = t.agent.validate()["nll/valve"]
        rounds(t, 1)
        assert t.agent.validate()["nll/valve"] < before
        assert type(t.agent.model.learned["outflow"].ensemble.module.network).__name__ == "Plain"
        start, given = t.agent.simulator.from_logs(np.arange(3), 4)
        assert set(t.agent.simulator.rollout(start, 4, given, seed=0)["valve"].ravel().round(5)) <= set(
            np.float32(np.arange(11) / 10).round(5)
        )


@pytest.mark.parametrize(
    ("addition", "setting", "message"),
    [
        ("  custom_nodes: {outflow: own.Theirs}", "seed=0", "subclass of rlx.nn.Network, not of REVIVE's"),
        ("    outflow: {freeze: true}", "seed=0", "'outflow' is frozen, so it must come from an earlier fit"),
        ("", "+network@agent.networks.outflo=mlp", "Did you mean 'outflow'"),
        ("", "agent.networks.outflow={_target_:mlp}", "network settings of the node 'outflow'.*hidden"),
        ("", "eval.every=null", "keeps each node's best weights"),
        ("", "memory=replay", "Use memory=windows"),
    ],
)
def test_a_fit_that_cannot_work_is_refused(addition, setting, message):
    write_tank(GRAPH + addition)
    write("own.py", OWN_NETWORK)
    with pytest.raises(InputError, match=message), built(*fit_settings(setting)):
        pass


def test_a_transition_of_a_shortened_history_is_refused():
    shortened = GRAPH.replace("{ts: 3}", "{ts: 3, ts_length: 2}")
    write_tank(shortened.replace("    next_level: [", "    next_ts_level: [level]\n    next_level: ["))
    with pytest.raises(InputError, match="Remove its ts_length"), built(*fit_settings()):
        pass
