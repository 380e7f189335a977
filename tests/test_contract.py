import pytest

from rlx.core import registry
from rlx.testing.contract import AgentContract

VARIANTS = {
    "ppo": ("agent=ppo",),
    "ppo_gaussian": ("agent=ppo", "env.kwargs.continuous=true", "agent.log_std=-0.5", "agent.lr=2e-3"),
    "dqn": ("agent=dqn", "agent.dueling=true", "agent.target_every=64", "agent.n_step=2"),
    "sac": ("agent=sac", "agent.temperature=0.1", "agent.normalize_obs=true"),
}


class EveryAgent(AgentContract):
    @pytest.fixture(autouse=True, params=VARIANTS)
    def _variant(self, request):
        self.overrides = VARIANTS[request.param]


class TestEager(EveryAgent):
    compiled = False
    test_compiled_agrees_with_eager = None


@pytest.mark.slow
class TestCompiled(EveryAgent):
    pass


def test_no_agent_is_left_out():
    assert {
        name for name, (_, origin) in registry.available("agent").items() if origin == "rlx"
    } <= VARIANTS.keys()
