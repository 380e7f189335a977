import pytest

from rlx.core import registry
from rlx.testing.contract import AgentContract

BOX = "env.kwargs.continuous=true"
# Every agent, between them with every memory, optimiser and way of exploring that has state or is compiled.
VARIANTS = {
    "ppo": (
        "agent=ppo",
        "network=lstm",
        "network.recurrent_width=16",
        "memory.sequence=2",
        "pretrain.updates=6",
    ),
    "a2c": ("agent=a2c", "agent.epochs=1"),
    "vpg": (
        "agent=vpg",
        "agent.epochs=1",
        "agent.lr=2e-2",
        BOX,
        "agent.log_std=-0.5",
        "agent.optimizer=adamw",
    ),
    "dqn": (
        "agent=dqn",
        "agent.dueling=true",
        "agent.target_every=64",
        "agent.n_step=2",
        "memory=prioritized",
    ),
    "impala": ("agent=impala", "agent.epochs=2"),
    "apex": ("agent=apex", "agent.replay_ratio=12", "agent.target_every=64"),
    "dqfd": (
        "agent=dqfd",
        "pretrain.updates=20",
        "agent.optimizer=sgd",
        "agent.momentum=0.9",
        "agent.lr=2e-2",
    ),
    "sac": ("agent=sac", "agent.temperature=0.1", "agent.normalize_obs=true", "agent.exploration=gsde"),
    "discrete_sac": ("agent=discrete_sac",),
    "td3": ("agent=td3",),
    "ddpg": ("agent=ddpg", "agent.exploration=ou"),
    "naf": ("agent=naf", "agent.exploration=parameter"),
    "bc": ("agent=bc", BOX, "agent.distribution=mixture"),
    "random": ("agent=random",),
    "constant": ("agent=constant",),
}
SB3_VARIANTS = {
    f"sb3_{name}": (f"agent=sb3_{name}", *(f"agent.{setting}" for setting in settings.split()))
    for name, settings in {
        "ppo": "",
        "trpo": "",
        "a2c": "epochs=1",
        "dqn": "target_every=64 n_step=2",
        "qrdqn": "target_every=64 policy_kwargs.n_quantiles=8",
        "sac": "temperature=0.1 normalize_obs=true",
        "tqc": "temperature=0.1 normalize_obs=true",
        "crossq": "temperature=0.1 policy_delay=1 policy_kwargs.net_arch.qf=[32,32]",
        "td3": "exploration=gaussian normalize_obs=true",
        "ddpg": "exploration=ou normalize_obs=true",
    }.items()
}


class TestEager(AgentContract):
    compiled = False
    test_compiled_agrees_with_eager = test_a_killed_run_resumes_bit_for_bit = None

    @pytest.fixture(autouse=True, params=VARIANTS)
    def _variant(self, request):
        self.overrides = VARIANTS[request.param]


# The scope puts each variant's tests together, so that two workers seldom wait for one compilation.
@pytest.fixture(scope="module", params=VARIANTS | SB3_VARIANTS)
def variant(request):
    return (VARIANTS | SB3_VARIANTS)[request.param]


@pytest.mark.slow
class TestCompiled(AgentContract):
    @pytest.fixture(autouse=True)
    def _variant(self, variant):
        self.overrides = variant


def test_no_agent_is_left_out():
    built_in = {name for name, (_, origin) in registry.available("agent").items() if origin == "rlx"}
    assert built_in == {*VARIANTS, *SB3_VARIANTS, "likelihood", "adversarial"}  # Those two take no actions.
