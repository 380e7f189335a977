import json
import os
import signal
import subprocess
import time
from pathlib import Path

import optuna
import pytest
from helpers import command, rlx, small, summaries
from in_process import cli
from optuna.storages.journal import JournalFileBackend, JournalStorage

from rlx.app.compose import compose
from rlx.app.plan import check
from rlx.core import registry
from rlx.testing.contract import perfect_play


def trials():
    storage = JournalStorage(JournalFileBackend("sweep/study.log"))
    [name] = optuna.get_all_study_names(storage)
    return optuna.load_study(study_name=name, storage=storage).trials


@pytest.mark.slow
def test_a_winner_that_had_a_lucky_seed_is_found_out():
    task = "env.id=sweep_envs:Lucky-v0", "env.kwargs.seed=${seed}", "env.kwargs.kind=poor,steady,lucky"
    search = (
        "search=random",
        "search.trials=12",
        "search.prune=false",
        "search.confirm=2",
        "search.confirm_seeds=2",
    )
    output = rlx("sweep", *small("ppo", *task, *search, "sweep_dir=sweep"))
    assert max(trials(), key=lambda trial: trial.value).params == {"env.kwargs.kind": "lucky"}
    assert "Best on fresh seeds: env.kwargs.kind=steady" in output
    assert len(summaries("sweep")) == 3 + 2 * 2

    winner = check(compose(["experiment=sweep/best.yaml", "seed=7"]).config).as_dict()
    assert (winner["env"]["kwargs"]["kind"], winner["agent"]["epochs"], winner["seed"]) == ("steady", 2, 7)


@pytest.mark.slow
def test_a_search_prunes_averages_seeds_and_resumes():
    task = (
        "env.id=sweep_envs:Paid-v0",
        "env.kwargs.seconds=0.004",
        "env.kwargs.pay=interval(0,1)",
        "steps=320",
    )
    search = "search=tpe", "search.seeds=2", "search.confirm=1", "search.confirm_seeds=1", "sweep_dir=sweep"
    arguments = "sweep", *small("ppo", *task, *search), "--jobs", "2"
    with subprocess.Popen(command(*arguments, "search.trials=10"), start_new_session=True) as sweep:
        while len(found := summaries("sweep")) < 5 or all(summary["steps"] for summary in found.values()):
            assert sweep.poll() is None
            time.sleep(0.05)
        os.killpg(sweep.pid, signal.SIGINT)
    before = [trial.params for trial in trials()]
    assert "RUNNING" in {trial.state.name for trial in trials()}

    rlx(*arguments, "search.trials=12")
    after = trials()
    assert [trial.params for trial in after[: len(before)]] == before
    assert len({trial.params["env.kwargs.pay"] for trial in after}) == 12
    assert {trial.state.name for trial in after} == {"COMPLETE", "PRUNED"}
    for trial in after:
        if trial.state.name == "COMPLETE":
            assert trial.value == pytest.approx(5 * trial.params["env.kwargs.pay"], rel=1e-5)
    pruned = [summary["steps"] for summary in summaries("sweep").values() if summary["status"] == "pruned"]
    assert pruned
    assert max(pruned) < 320
    assert "env.kwargs.pay" in json.loads(Path("sweep/sweep.json").read_text())["importances"]
    assert "What mattered" in Path("sweep/report.html").read_text()


def test_an_interval_of_a_whole_number_is_searched_in_whole_numbers():
    shown = rlx("sweep", "search=tpe", "agent.epochs=interval(5,30)", "agent.clip=interval(0,1)", "--dry-run")
    assert "agent.epochs: IntDistribution" in shown
    assert "agent.clip: FloatDistribution" in shown


@pytest.mark.slow
def test_each_agent_has_a_default_space_that_leaves_given_keys_alone():
    given = "agent.gamma=0.9", f"dataset={perfect_play(False).name}/match-v0"
    for agent, (cls, origin) in registry.available("agent").items():
        if origin == "rlx" and "learns" not in cls.exempt:
            shown = cli("sweep", f"agent={agent}", "search=tpe", *given, "--dry-run")
            assert "agent.lr" in shown
            assert "agent.gamma" not in shown
