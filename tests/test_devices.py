import json
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import rounds, small, train, write
from in_process import own_plugins  # noqa: F401

from rlx.core import InputError, RunError, capture, registry
from rlx.testing.contract import built

TWO = "learner.devices=2"
# Plain descent, since Adam would hide a gradient of the wrong size.
SGD = "agent.optimizer=sgd", "agent.lr=0.01", "agent.max_grad_norm=null"
DROPPING = "network=layers", "network.layers=[{type:dense,size:16},{type:dropout,rate:0.3}]"
COUNTED = """
from rlx.core import register
from rlx.plugins.networks.mlp import MLP

@register("counted")
class Counted(MLP):
    def forward(self, inputs):
        if self.training:
            self.rows = len(inputs["obs"])
        return super().forward(inputs)
"""


def learned(*settings):
    with built(*small(*settings)) as trainer:
        first = {name: values.copy() for name, values in capture(trainer.agent).items()}
        rounds(trainer, 3)
        moved = {name: values - first[name] for name, values in capture(trainer.agent).items()}
        return moved, trainer.learner.drain_metrics(), trainer.agent


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(("ppo", "network=lstm", "memory.sequence=4"), id="batch statistics and sequences"),
        pytest.param(
            ("sac", "env.id=Pendulum-v1", "memory=prioritized", "agent.normalize_obs=true", *DROPPING),
            id="noise, dropout, priorities and a gradient through the critics",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_two_processes_give_the_update_of_one_on_the_whole_batch(settings):
    (one, losses, _), (two, shared_losses, _) = learned(*settings, *SGD), learned(*settings, *SGD, TWO)
    assert max(np.abs(values).max() for name, values in one.items() if "weight" in name) > 1e-3
    for name, values in one.items():
        np.testing.assert_allclose(two[name], values, rtol=1e-3, atol=2e-6, err_msg=name)
    assert shared_losses == pytest.approx(losses, rel=1e-3, abs=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("own_plugins")
def test_each_process_runs_a_users_network_on_its_share_and_the_run_exports():
    write("plugins/counted.py", COUNTED)
    registry.add_folder(Path("plugins").absolute())
    settings = "dqn", "network=mlp", "network._target_=counted", "agent.target_every=32"
    folder = train(*settings, TWO)
    assert json.loads((folder.path / "summary.json").read_text())["machine"]["devices"] == 2
    assert folder.policy_file.exists()
    assert learned(*settings, TWO)[2].q[0].rows == 8


@pytest.mark.slow
def test_a_killed_follower_fails_the_run_and_none_listens_beyond_loopback():
    before = psutil.Process().children()
    with built(*small("ppo", TWO)) as trainer:
        rounds(trainer, 1)
        [follower] = (
            p for p in psutil.Process().children() if p not in before and "spawn_main" in str(p.cmdline())
        )
        assert {each.laddr.ip for each in follower.net_connections()} == {"127.0.0.1"}
        follower.kill()
        with pytest.raises(RunError, match="process 1 has ended: it was killed"):
            rounds(trainer, 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("agent.batch_size=15", "15 rows, which learner.devices=2 cannot"),
        ("agent=sb3_ppo", "its own updates"),
    ],
)
def test_what_cannot_be_shared_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        train("ppo", TWO, setting)
