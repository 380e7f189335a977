"""Ray, on machines made of namespaces: what it contacts, what it leaves behind, and the loss of a node."""

import json
import signal
import sys
from pathlib import Path

import psutil
import pytest
from helpers import all_runs, client, command, small, summaries, train, write
from machines import ADDRESS, DEAD_END, Machine, finished, two_nodes, until

from rlx.core import InputError, cluster, own_files
from rlx.io import own_code
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import same_weights

TANK = """
import os, signal, socket, time
from pathlib import Path

import gymnasium
from rlx.testing.probes import Constant


class Tank(Constant):
    def __init__(self, name="", levels="", stall=None):
        super().__init__()
        from valves import OPEN

        self.name, self.stall, self.steps, self.pay = name, stall, 0, OPEN
        self.pay *= float(Path(levels).read_text()) if levels else 1

    def step(self, action):
        self.steps += 1
        away = socket.gethostname() == "second"
        if self.steps == self.stall and away:
            Path.home().joinpath(f"stalled-{self.name}").touch()
            time.sleep(600)
        if self.steps == 40 and self.name == "raises":
            raise ZeroDivisionError("the tank is empty")
        if self.steps == 40 and self.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        obs, _, ended, cut, _ = super().step(action)
        return obs, self.pay, ended, cut, {"away": away, "gpu": int(os.getenv("CUDA_VISIBLE_DEVICES") or -1)}


gymnasium.register("Tank-v0", Tank, max_episode_steps=5)
"""
NESTED = """
import json, os, signal, sys
from rlx.core import cluster, registry
from rlx.io.own_code import use_working_directory

use_working_directory()
given = registry.lookup("callback", "mine")
before = signal.getsignal(signal.SIGTERM)


class Actor:
    def look(self, cls):
        with cluster.connected(None):
            import valves

            return cls is registry.lookup("callback", "mine"), valves.OPEN, os.getcwd(), os.environ["HOME"]


with cluster.connected(None, setting="source.address"):
    import ray

    with cluster.connected(None):
        actor = ray.remote(Actor).options(num_cpus=8).remote()
    print(json.dumps([*ray.get(actor.look.remote(given)), signal.getsignal(signal.SIGTERM) == before]))
    sys.stdout.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""
PLUGIN = "from rlx.core import Callback, register\n@register('mine')\nclass Mine(Callback): pass\n"
ON_RAY = "hydra/launcher=ray", "sweep_dir=sweep"


@pytest.fixture
def tank():
    write("tanks.py", TANK)
    write("valves.py", "OPEN = 2.0\n")
    return "env.id=tanks:Tank-v0"


def metric(run, name):
    return [row[name] for row, _ in RunFolder(Path(run)).read_metrics() if name in row]


def by_name(sweep):
    return {
        summary["swept"]["env.kwargs.name"]: RunFolder(path) for path, summary in summaries(sweep).items()
    }


def assert_nothing_is_left(machine):
    until(lambda: not machine.processes())
    assert not list(machine.temporary.glob("r*"))
    assert not list(machine.home.glob("*ray*"))


@pytest.mark.parametrize("address", ["local", "head", "ray://head:10001", "head:port", "a:b@head:1", "h:1/x"])
def test_what_is_no_address_is_refused_before_ray_sees_it(address):
    with pytest.raises(InputError, match="HOST:PORT"), cluster.connected(address):
        pass


def test_only_the_code_that_is_used_goes_to_other_nodes(tank):
    write("plugins/deep/mine.py", "from . import sibling\nimport pumps.small\n")
    for name in ("pumps/__init__", "pumps/small", "pumps/large", "passwords", "outputs/a", "venv/b", "json"):
        write(f"{name}.py", "")
    write("valves.py", "import json, numpy\n")
    own_code.use_working_directory()
    here = [name for name in own_files.needed(["tanks"]) if Path(name).exists()]
    assert here == ["plugins/deep/mine.py", "pumps/__init__.py", "pumps/small.py", "tanks.py", "valves.py"]


@pytest.mark.slow
def test_the_recorder_sees_listeners_and_attempts():
    script = f"import socket; socket.create_server(('', 0)); socket.socket().connect_ex(('{DEAD_END}', 9))"
    with Machine("alone") as machine:
        machine.run("sh", "-c", '"$@" & wait', "sh", sys.executable, "-c", script, recorded=True)
        assert machine.outside_loopback() == {"0.0.0.0", DEAD_END}


@pytest.mark.slow
def test_a_run_contacts_nothing_with_mlflow_or_on_a_local_ray(tank):
    with Machine("alone") as machine:
        machine.run(*command("train", "steps=512", "compile=false"), recorded=True)
        assert Path("outputs/mlflow.db").exists()
        assert not machine.outside_loopback()

        stray = {"RAY_ADDRESS": f"{DEAD_END}:6379", "RAY_REDIS_ADDRESS": f"{DEAD_END}:6380"}
        arguments = small("ppo", tank, "source=ray", "source.actors=1")
        assert "RAY_ADDRESS is ignored" in machine.run(
            *command("train", *arguments), recorded=True, env=stray
        )
        assert machine.addresses()
        assert not machine.outside_loopback()
        assert_nothing_is_left(machine)


@pytest.mark.slow
def test_a_search_on_a_local_ray_contacts_nothing_prunes_and_resumes_after_ctrl_c():
    pay = "env.id=sweep_envs:Paid-v0", "env.kwargs.seconds=0.004", "env.kwargs.pay=interval(0,1)", "steps=320"
    search = "search=random", "search.trials=9", "search.confirm=1", "search.confirm_seeds=1"
    sweep = command("sweep", *small("ppo", *pay, *search, *ON_RAY, "hydra.launcher.jobs=2"))
    with Machine("alone") as machine:
        first = machine.start(*sweep, start_new_session=True)
        until(lambda: any(0 < each["steps"] < 200 for each in summaries("sweep").values()), first)
        [driver] = psutil.Process(first.pid).children()
        driver.send_signal(signal.SIGINT)
        finished(first, 130)
        assert {each["status"] for each in summaries("sweep").values()} == {"interrupted"}
        assert_nothing_is_left(machine)

        assert "Best on fresh seeds" in machine.run(*sweep, recorded=True)
        assert machine.addresses()
        assert not machine.outside_loopback()
        assert_nothing_is_left(machine)
    found = summaries("sweep").values()
    assert {each["status"] for each in found} == {"finished", "pruned"}
    assert all(each["steps"] < 320 for each in found if each["status"] == "pruned")
    assert any(each["resumes"] and each["resumes"][0]["step"] for each in found)


@pytest.mark.slow
def test_a_local_ray_nests_has_the_users_code_and_leaves_nothing_when_rlx_is_killed(tank):
    write("plugins/mine.py", PLUGIN)
    with Machine("alone") as machine:
        output = machine.run(sys.executable, "-P", "-c", NESTED, code=-signal.SIGKILL)
        assert json.loads(output) == [True, 2.0, str(Path.cwd()), str(machine.home), True]
        assert_nothing_is_left(machine)
        refused = machine.run(*command("sweep", *ON_RAY, f"hydra.launcher.address={DEAD_END}:6379"), code=2)
        assert f"No Ray cluster answers at hydra.launcher.address={DEAD_END}:6379" in refused


@pytest.mark.slow
def test_training_on_two_nodes_outlives_the_second(tank):
    with two_nodes(["--num-cpus=4"], ["--num-cpus=4"]) as (head, second):
        assert not second.run("ls", "-A")
        second.run("test", "-e", head.home, code=1)
        head.run("test", "-e", second.home, code=1)
        arguments = small(
            "ppo", tank, "source=ray", "source.actors=2", f"source.address={ADDRESS}", "steps=512"
        )
        head.run(*command("train", *arguments, "run_dir=whole"), recorded=True)
        assert set(metric("whole", "train/away")) == {0.5}

        # Of two replacements Ray sends one to the dead node, and that must not count as a second failure.
        cut = "run_dir=cut", "source.actors=4", "source.restarts=1", "env.kwargs.stall=40"
        training = head.start(*command("train", *arguments, *cut))
        until(lambda: (second.home / "stalled-").exists(), training)
        second.kill()
        finished(training)
    for run in ("whole", "cut"):
        summary = RunFolder.find(run).summary()
        assert (summary["status"], summary["steps"], summary["eval_return_mean"]) == ("finished", 512, 10)
    assert max(metric("cut", "source/replaced_actors")) == 2
    assert metric("cut", "train/away")[0] > 0


@pytest.mark.slow
def test_a_sweep_on_two_nodes_outlives_the_second(tank):
    write("data/levels.txt", "3")
    own_code.use_working_directory()
    reads = tank, "env.kwargs.levels=data/levels.txt"
    start = train("ppo", *reads, "run_dir=start")
    alone = train("ppo", *reads, "init_from=start", "threads=1")
    place = f"hydra.launcher.address={ADDRESS}", "hydra.launcher.gpus_per_job=0.5"

    def sweep(*more):
        return command("sweep", *small("ppo", *reads, "init_from=start", *ON_RAY, *place, *more))

    with two_nodes(["--num-cpus=1", "--num-gpus=1"], ["--num-cpus=4", "--num-gpus=1"]) as (head, second):
        output = head.run(*sweep(f"init_from={start.path.absolute()}"), code=2)
        assert "missing or different on the node 192.0.2.2" in output

        output = head.run(*sweep("env.kwargs.name=fine,raises,killed,also"), code=1, recorded=True)
        assert "3 at a time on 2 Ray nodes" in output
        assert "2 of 4 jobs failed" in output
        assert "the tank is empty" in output.partition("jobs failed")[2]
        assert "name=killed: killed by SIGKILL" in output

        cut = "env.kwargs.name=a,b", "env.kwargs.stall=40", "tracking.enabled=true", "sweep_dir=cut"
        running = head.start(*sweep(*cut, "hydra.launcher.gpus_per_job=1"))

        def saved():
            stalled = [path.name.partition("-")[2] for path in second.home.glob("stalled-*")]
            here = {name for name, run in by_name("cut").items() if (run.checkpoints / "step-32").exists()}
            return here.issuperset(stalled) and stalled

        [stalled] = until(saved, running)
        second.kill()
        assert "It goes on from its last checkpoint" in finished(running)
        until(lambda: not list(head.temporary.glob("rlx-*")))

    runs = by_name("cut")
    assert [resume["step"] for resume in runs[stalled].summary()["resumes"]] == [32]
    assert metric(runs[stalled].path, "eval/away") == [1, 0]
    for run in (*runs.values(), by_name("sweep")["fine"], by_name("sweep")["also"]):
        summary = run.summary()
        assert (summary["status"], summary["eval_return_mean"]) == ("finished", 30)
        assert summary["eval_means"]["gpu"] == 0
        assert summary["code"].keys() >= {"tanks.py", "valves.py"}
        assert run.policy_file.exists()
        assert same_weights(run, alone)
    assert [run.info.status for run in all_runs(client())] == ["FINISHED"] * 3
    for run in runs.values():
        history = client().get_metric_history(run.summary()["mlflow_run_id"], "eval/return")
        assert [(each.step, each.value) for each in history] == [(32, 30), (64, 30)]
