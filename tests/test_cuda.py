import pytest
from helpers import PROBES, rlx, train

from rlx.app import launch
from rlx.testing.contract import AgentContract

pytestmark = pytest.mark.cuda


class TestCudaGraphs(AgentContract):
    @pytest.fixture(autouse=True, params=["ppo", "dqn", "sac"])
    def _agent(self, request):
        self.overrides = (f"agent={request.param}", "device=cuda", "agent.normalize_obs=true")


def test_auto_takes_the_gpu_only_for_large_updates():
    assert train("ppo").summary()["machine"]["device"] == "cpu"
    large = train("dqn", "network.hidden=[512,512]", "agent.batch_size=256", "compile=auto").summary()
    assert (large["machine"]["device"], large["compiled"]) == ("cuda", True)


def test_a_gpu_run_goes_on_without_one():
    run = train("ppo", f"env.id={PROBES}:Match-v0", "device=cuda")
    assert "Return" in rlx("eval", run.path, env={"CUDA_VISIBLE_DEVICES": ""})
    summary = launch.resume(str(run.path), ["steps=128", "device=cpu"]).summary()
    assert summary["resumes"][0]["changes"]["device"] == ["cuda", "cpu"]
