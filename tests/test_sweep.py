import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from helpers import PROBES, all_runs, client, command, processes_here, rlx, small, summaries, train, write

from rlx.app.compose import compose, run_hydra
from rlx.app.plan import check
from rlx.app.sweep.jobs import identity
from rlx.app.sweep.slots import SlotsConfig, make_slots, named_gpus
from rlx.core import InputError
from rlx.core.cores import usable_cores
from rlx.io.run_folder import RunFolder
from rlx.io.sweep_folder import SweepFolder
from rlx.testing.contract import same_weights

WITNESS = ("env.id=sweep_envs:Witness-v0", "sweep_dir=sweep")


def witnessed():
    return [json.loads(line) for line in Path("witness.jsonl").read_text().splitlines()]


@pytest.fixture
def dry_run(capsys):
    def listed(*overrides):
        run_hydra([*overrides, "hydra.sweeper.dry_run=true"], print, flags=["--multirun"])
        return [line.split(maxsplit=1)[1] for line in capsys.readouterr().out.splitlines()[:-1]]

    return listed


def test_the_whole_grammar_and_sweeps_in_a_file(dry_run):
    assert dry_run("agent=glob([dqn,ppo*,sac],exclude=[sac,ppo_*])", "seed=range(2)") == [
        f"agent={agent} seed={seed}" for agent in ("dqn", "ppo") for seed in (0, 1)
    ]
    assert dry_run("network.hidden=[8],[8,8]", "seed=1,1") == [
        "network.hidden=[8] seed=1",
        "network.hidden=[8,8] seed=1",
    ]
    assert (
        len(dry_run("agent.schedules.lr={to:0},{to:0,over:0.5},null", "agent.lr=sort(choice(1e-3,1e-4))"))
        == 6
    )
    params = "hydra:\n  sweeper:\n    params:\n      agent.lr: 0.1,0.2\n      seed: range(9)\n"
    write("conf/experiment/mine.yaml", params)
    assert dry_run("experiment=mine", "seed=4") == ["agent.lr=0.1", "agent.lr=0.2"]
    assert [path.name for path in Path().iterdir()] == ["conf"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agent.gamma=0.9,2"], "agent.gamma=2 should be less than or equal to 1"),
        (["agent.lrr=1,2"], "Did you mean 'agent.lr'"),
        (["agent=ppo,dqm"], "Did you mean 'dqn'"),
        (["agent=ppo,dqn", "agent.clip=0.1"], "That is in the job agent=dqn"),
        (["seed=range(1000000000)"], "from 1 to 10,000 values"),
        (["seed=range(1000)", "steps=range(1,1001)"], "1,000,000 jobs"),
        (["agent.lr=interval(0,1)"], "add search=tpe"),
        (["run_dir=here"], "Set sweep_dir"),
        (["sweep_dir=/"], "neither a sweep's folder nor an empty one"),
        (["hydra.launcher.timeout=-1"], "greater than 0"),
        (["hydra/launcher=slot"], "Did you mean 'slots'"),
        (["search=tpe", "seed=range(3)"], "search.seeds"),
        (["search=tpe", "search.trails=3"], "Did you mean 'search.trials'"),
        (["search=tpe", "agent.gamma=interval(0.5,1.5)"], "agent.gamma=1.5"),
        (["search=tpe", "agent.lr=tag(log,interval(0,1))"], "cannot be searched"),
        (["search=tpe", "env.id=CartPole-v1,Acrobot-v1"], "one env"),
    ],
)
def test_a_mistake_is_named_before_any_job(dry_run, overrides, message):
    with pytest.raises(InputError) as raised:
        dry_run(*overrides)
    assert message in str(raised.value)
    assert not list(Path().iterdir())


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from rlx.app.compose import run_hydra
from rlx.core import InputError
for line in sys.argv[1:]:
    try:
        run_hydra([*line.split(), "hydra.sweeper.dry_run=true"], print, flags=["--multirun"])
    except InputError as error:
        print(error)
"""


def test_an_absurd_sweep_is_refused_under_a_memory_cap():
    absurd = (
        "seed=range(1000000)",
        "seed=shuffle(range(1000000000000))",
        "seed=sort(range(1000000000000),reverse=true)",
        "agent.lr=shuffle(range(0.1,0.9,1e-12))",
        "agent.lr=range(0.1,0.9,0.0)",
        "seed=range(1000) steps=range(1,1001)",
        "search=tpe search.trials=1000000",
        "search=tpe search.trials=10000 search.seeds=100",
        "search=tpe agent.lr=range(0.1,0.9,1e-12)",
    )
    command = [sys.executable, "-c", CAPPED, *absurd]
    lines = subprocess.check_output(
        command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ).splitlines()
    assert len(lines) == len(absurd)
    assert all("10,000" in line or "10000" in line for line in lines), lines


def test_a_second_process_on_a_sweeps_folder_is_refused():
    folder = SweepFolder(Path("sweep"))
    folder.update_summary(started="now", status="running")
    with folder.owned(), pytest.raises(InputError, match="Another process is training in sweep"):
        run_hydra(small("ppo", "seed=0,1", "sweep_dir=sweep"), print, flags=["--multirun"])
    assert sorted(path.name for path in folder.path.iterdir()) == [".locks", "sweep.json"]


@pytest.mark.parametrize(
    ("outer", "settings", "slots"),
    [
        (None, {}, [None] * 3),
        (None, {"jobs": 1}, [None]),
        (None, {"gpus": "0,1", "per_gpu": 2}, ["0", "1", "0", "1"]),
        ("4,5", {}, ["4", "5"]),
        ("4,5", {"jobs": 3}, ["4", "5", "4"]),
        ("4,5", {"gpus": "5"}, ["5"]),
        ("4,5", {"gpus": "1"}, ["5"]),
        ("4,5", {"gpus": "3"}, "not within CUDA_VISIBLE_DEVICES=4,5"),
        (None, {"gpus": "all"}, "by number"),
        ("", {}, [None] * 3),
    ],
)
def test_slots_keep_to_the_visible_gpus(monkeypatch, outer, settings, slots):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if outer is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", outer)
    config = SlotsConfig(**{"gpus": None, "per_gpu": 1, "jobs": None, "timeout": None} | settings)
    if isinstance(slots, str):
        with pytest.raises(InputError, match=slots):
            named_gpus(config)
    else:
        assert make_slots(config, named_gpus(config) or [], 3) == slots


@pytest.mark.slow
def test_each_job_takes_the_next_free_gpu():
    lengths = "env.kwargs.seconds=12,0.01,0.02,0.03,0.04,0.05,0.06,0.07"
    rlx("sweep", *small("ppo", *WITNESS, lengths, "device=cpu"), "--gpus", "0,1")
    jobs = sorted(witnessed(), key=lambda job: job["start"])
    assert len(jobs) == 8
    for gpu in "01":
        on_it = [job for job in jobs if job["gpu"] == gpu]
        assert all(first["end"] <= second["start"] for first, second in zip(on_it, on_it[1:], strict=False))  # noqa: RUF007
    long = max(jobs, key=lambda job: job["end"] - job["start"])
    meanwhile = [job["gpu"] for job in jobs if long["start"] < job["start"] < long["end"]]
    assert len(meanwhile) > 1
    assert long["gpu"] not in meanwhile


def test_swept_values_are_text_and_never_a_path():
    values = "'../../up'", "'/tmp/x y'", "'$(touch ran);[bold]<b>'"
    output = rlx("sweep", *small("ppo", *WITNESS, "steps=16", f"env.kwargs.name={','.join(values)}"))
    assert sorted(each["swept"]["env.kwargs.name"] for each in summaries("sweep").values()) == sorted(values)
    assert all(re.fullmatch("[0-9a-f]{12}", path.stem) for path in Path("sweep").glob("[jr]*s/*"))
    assert sorted(path.name for path in Path().iterdir()) == ["outputs", "sweep"]
    assert values[2] in output
    assert "<b>'" not in Path("sweep/report.html").read_text()


def test_a_job_on_each_core_has_one_thread_and_equals_the_same_run_alone():
    wide = "env.id=sweep_envs:Witness-v0", "network.hidden=[512,512]", "agent.batch_size=64"
    rlx("train", "-m", *small("dqn", *wide, f"seed=range({usable_cores()})", "sweep_dir=a, b=é"))
    assert {job["threads"] for job in witnessed()} == {1}
    first = next(path for path, summary in summaries("a, b=é").items() if summary["swept"] == {"seed": "0"})
    assert same_weights(RunFolder(first), train("dqn", *wide, "threads=1"))


@pytest.mark.slow
def test_failures_are_isolated_named_and_redone():
    Path("broken").touch()
    arguments = (
        "sweep",
        *small("ppo", *WITNESS, "env.kwargs.name=fine,raises,killed,hangs,also"),
        "--timeout",
        "10",
    )
    output = rlx(*arguments, code=1)
    assert "3 of 5 jobs failed" in output
    for name, cause in (
        ("raises", "the tank is empty"),
        ("killed", "SIGKILL"),
        ("hangs", "timed out after 10 s"),
    ):
        line, log = output.partition("jobs failed")[2].partition(f"name={name}: ")[2].splitlines()[:2]
        assert cause in line
        assert Path(log.split()[-1]).exists()
    assert sorted(job["name"] for job in witnessed()) == ["also", "fine"]
    assert not processes_here()

    Path("broken").unlink()
    output = rlx(*arguments, "env.kwargs.name=new,hangs,killed,raises,fine")
    assert "4 to run, 1 finished earlier" in output
    resumed = {
        s["swept"]["env.kwargs.name"]: [r["step"] for r in s["resumes"]] for s in summaries("sweep").values()
    }
    assert resumed == {"fine": [], "also": [], "new": [], "raises": [32], "killed": [32], "hangs": [32]}
    assert {summary["status"] for summary in summaries("sweep").values()} == {"finished"}


def test_a_job_is_the_same_on_another_cluster():
    def known_as(*settings):
        return identity(check(compose(small("ppo", "source=ray", *settings)).config, quick=True).as_dict())

    assert known_as() == known_as("source.address=head:6379", "source.colocate=true", "source.wait=9")
    assert known_as() != known_as("source.actors=3")


@pytest.mark.slow
def test_changed_code_makes_new_jobs_and_the_old_ones_stay():
    write(
        "mine.py", "import gymnasium\ngymnasium.register('Mine-v0', 'sweep_envs:Paid', max_episode_steps=3)\n"
    )
    arguments = "sweep", *small("ppo", "env.id=mine:Mine-v0", "sweep_dir=sweep")
    rlx(*arguments)
    assert rlx(*arguments, "--dry-run").startswith("finished")
    write("mine.py", Path("mine.py").read_text().replace("=3", "=40"))
    rlx(*arguments)
    assert sorted(summary["eval_means"]["length"] for summary in summaries("sweep").values()) == [3, 40]
    assert rlx("compare", "sweep").count("code.mine.py=") == 2


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_stopping_a_sweep_checkpoints_its_jobs_and_leaves_no_process(number):
    arguments = small("ppo", *WITNESS, "steps=1e9", "eval.every=null", "seed=range(4)", "env.workers=1")
    with subprocess.Popen(command("sweep", *arguments, "--jobs", "2"), start_new_session=True) as sweep:
        while not Path("witness.jsonl").exists() or len(witnessed()) < 2:
            assert sweep.poll() is None
            time.sleep(0.1)
        os.killpg(sweep.pid, number)
    assert sweep.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[number]
    if number == signal.SIGKILL:
        for process in processes_here():
            process.wait(60)
    assert not processes_here()
    assert [(s["status"], s["steps"] >= 40) for s in summaries("sweep").values()] == [
        ("interrupted", True)
    ] * 2
    assert "4 unfinished" in rlx("compare", "sweep")


def test_a_sweep_that_would_not_fit_on_the_disk_is_refused():
    keep = shutil.disk_usage(".").free // 10**8
    arguments = (
        "experiment=dqn_cartpole",
        "memory.capacity=1e6",
        "steps=1e7",
        f"checkpoint.keep={keep}",
        "seed=range(9)",
    )
    assert "The sweep needs about" in rlx("sweep", *arguments, code=2)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_in_mlflow_a_sweep_is_a_parent_with_a_child_for_each_job():
    settings = "network=mlp,auto", "seed=range(4)", "tracking.enabled=true", "name=mine", "sweep_dir=sweep"
    output = rlx("sweep", *small("ppo", *settings), "--jobs", "8")
    assert "too few seeds to tell" in output
    rlx("sync")
    runs = all_runs(client())
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sorted((run.data.params["network"], run.data.params["seed"]) for run in children) == [
        (network, seed) for network in ("auto", "mlp") for seed in "0123"
    ]
    assert "report.html" in [artifact.path for artifact in client().list_artifacts(parent.info.run_id)]
    assert "Return" in rlx("eval", children[0].info.run_id)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["submitit_local", "joblib"])
def test_other_hydra_launchers(launcher):
    Path("broken").touch()
    write("conf/experiment/mine.yaml", "tracking:\n  enabled: true\n")
    arguments = [each for each in small("ppo", *WITNESS) if not each.startswith("tracking")]
    arguments += ["experiment=mine", "env.kwargs.name=fine,killed,also", f"hydra/launcher={launcher}"]
    assert "name=killed: killed by SIGKILL" in rlx("sweep", *arguments, code=1)
    Path("broken").unlink()
    assert "1 to run, 2 finished earlier" in rlx("sweep", *arguments)
    assert [run.info.status for run in all_runs(client())] == ["FINISHED"] * 4
    assert not any("MLflow" in log.read_text() for log in Path("sweep/jobs").glob("*.log"))


@pytest.mark.slow
def test_jobs_of_one_architecture_share_one_compilation(tmp_path):
    settings = f"env.id={PROBES}:Match-v0", "compile=true", "agent.lr=0.1,0.01", "seed=0,1", "sweep_dir=sweep"
    rlx("sweep", *small("dqn", *settings), "--timeout", "25", env={"RLX_CACHE_DIR": str(tmp_path)})
    assert [summary["compiled"] for summary in summaries("sweep").values()] == [True] * 4
    assert len(list(tmp_path.glob("compiled/*.program"))) == 2
    job = next(iter(summaries("sweep")))
    overrides = yaml.safe_load((job / ".hydra" / "overrides.yaml").read_text())
    rlx("train", *overrides, "run_dir=alone", env={"RLX_CACHE_DIR": str(tmp_path)})
    assert same_weights(RunFolder(job), RunFolder.find("alone"))


NURSERIES = """
import os, psutil
from multiprocessing import forkserver
from rlx.app.sweep.pools import Nursery

forkserver.set_forkserver_preload = lambda names: None  # Spares torch's import.
for _ in range(2):
    outer = Nursery()
    helpers = psutil.Process().children()
    Nursery().close()
    assert len(helpers) == 2 and all(helper.is_running() for helper in helpers)
    (job := outer.fork(os._exit, 7)).join()
    assert job.exitcode == 7
    outer.close()
    assert not psutil.Process().children()
"""


def test_a_nursery_ends_only_the_processes_that_it_started_and_another_can_follow():
    done = subprocess.run([sys.executable, "-c", NURSERIES], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
