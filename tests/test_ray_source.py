"""`source=ray` on a real local Ray."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import command, processes_here, rlx, small, train, write
from in_process import cli

from rlx.app import launch
from rlx.app.compose import compose
from rlx.core import InputError, RunError, cluster
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import SourceContract, built, onnx_returns, untimed_metrics

pytestmark = pytest.mark.slow
STREAM = "source=ray", "env.id=actor_envs:Stream-v0", "eval.max_steps=3"


@pytest.fixture(scope="class")
def _one_ray(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        with contextlib.chdir(tmp_path_factory.mktemp("ray")):
            stack.enter_context(cluster.connected(None, gpus=2))
        yield


@pytest.mark.usefixtures("_one_ray")
class TestOnOneRay(SourceContract):
    # As in `test_contract.py`, so that one actor shares that file's compiled code.
    overrides = ("agent=a2c", "agent.epochs=1", "source=ray")
    test_it_learns_and_its_onnx_scores_the_same = test_compiled_agrees_with_eager = None
    test_the_seed_decides_the_weights = None

    def test_a_killed_run_resumes_bit_for_bit(self, tmp_path):
        self.compiled = False
        super().test_a_killed_run_resumes_bit_for_bit(tmp_path)

    def faulty(self, *settings):
        place = f"env.kwargs.learner={os.getpid()}", f"env.kwargs.folder={Path.cwd()}"
        return train("ppo", *STREAM, *place, "steps=128", *settings)

    def test_a_dead_actor_is_replaced(self):
        run = self.faulty("env.kwargs.fault=dies")
        assert (run.summary()["status"], run.summary()["steps"]) == ("finished", 128)
        assert untimed_metrics(run)[-1]["source/replaced_actors"] == 1

    def test_an_env_that_always_fails_stops_the_run_with_its_own_error(self):
        with pytest.raises(RunError, match=r"2 times in a row: .* ZeroDivisionError: the tank is empty"):
            self.faulty(
                "env.kwargs.fault=raises", "env.kwargs.once=0", "source.actors=1", "source.restarts=1"
            )

    @pytest.mark.parametrize("agent", ["impala", "apex"])
    def test_two_actors_solve_cartpole_and_it_exports(self, agent):
        quick = "compile=false", "tracking.enabled=false", "stop.return=495", "eval.final_episodes=20"
        run = launch.train(
            compose([f"experiment={agent}_cartpole", "source=ray", "eval.episodes=50", *quick])
        )
        assert np.mean(onnx_returns(run.policy_file, gym.make("CartPole-v1"), range(20))) >= 475
        assert max(row["source/policy_lag"] for row in untimed_metrics(run)) > 0

    @pytest.mark.parametrize(("gpus", "seen"), [(0, {""}), (1, {"0", "1"})])
    def test_actors_see_only_the_gpus_that_they_ask_for(self, gpus, seen):
        with built(*small("ppo", "source=ray", f"source.gpus={gpus}", "source.colocate=true")) as trainer:
            source = trainer.collector.actors.source
            source.start([0, 1])
            assert {source.submit(n, os.getenv, "CUDA_VISIBLE_DEVICES").result() for n in (0, 1)} == seen

    def test_actors_that_do_not_fit_beside_the_learner_are_refused(self):
        with pytest.raises(InputError, match="learner's node: they need 4 GPUs, and it has 2"):
            train("ppo", "source=ray", "source.colocate=true", "source.actors=4", "source.gpus=1")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_own_plugins_reach_the_actors_and_a_dead_learner_resumes():
    for kind in ("agent", "network"):
        cli("new", kind, f"my_{kind}")
    write("my_envs.py", "import gymnasium as gym\ngym.register('Mine-v0', 'actor_envs:Stream')\n")
    own = "agent=my_agent", "network=my_network", "env.id=my_envs:Mine-v0", "env.kwargs.wait=0.005"
    settings = [each for each in small("ppo", *STREAM, *own) if not each.startswith("network.")]
    run = RunFolder(Path("run"))
    with subprocess.Popen(
        command("train", *settings, "steps=1e6", "checkpoint.every=64", "run_dir=run")
    ) as ran:
        wait_for(lambda: ran.poll() is not None or any(run.checkpoints.glob("step-128")))
        ran.kill()
    assert ran.returncode == -signal.SIGKILL
    wait_for(lambda: not processes_here())
    steps = run.summary()["steps"] + 128
    assert "Resuming" in rlx("resume", "run", f"steps={steps}")
    assert (run.summary()["status"], run.summary()["steps"]) == ("finished", steps)
    assert [row["step"] for row in untimed_metrics(run)] == list(range(32, steps + 1, 32))
