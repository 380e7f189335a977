import copy
import csv
import functools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import command, forked, rlx, small
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from rlx.app.compare import analysis, entries, statistics
from rlx.app.compose import compose
from rlx.app.plan import check
from rlx.io.run_folder import RunFolder

scores = st.lists(st.integers(0, 9), min_size=1, max_size=15).map(np.array)


@given(scores, scores)
def test_point_estimates_agree_with_scipy(ours, theirs):
    assert statistics.iqm(ours) == pytest.approx(stats.trim_mean(ours, 0.25))
    expected = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic / len(ours) / len(theirs)
    assert statistics.beats([ours], [theirs]) == pytest.approx(expected)


def test_intervals_agree_with_scipys_bootstrap():
    rng = np.random.default_rng(1)
    first, second = rng.normal(0, 1, 12), rng.normal(0.5, 2, 9)

    def interval(statistic):
        return stats.bootstrap((first, second), statistic, method="percentile", rng=0).confidence_interval

    def pooled_iqm(first, second, axis):
        return stats.trim_mean(np.concatenate([first, second], axis), 0.25, axis=axis)

    def chance(first, second, axis):
        return stats.mannwhitneyu(first, second, axis=axis).statistic / 12 / 9

    np.testing.assert_allclose(statistics.iqm_interval([first, second]), interval(pooled_iqm), atol=0.03)
    np.testing.assert_allclose(statistics.beats_interval([first], [second]), interval(chance), atol=0.03)


@functools.cache
def config_of(*overrides):
    return check(compose(["agent=ppo", *overrides]).config).as_dict()


def stored(score, seed, *overrides, status="finished", **summary):
    """A run folder with only what a comparison reads."""
    number = len(list(Path().glob("runs/*")))
    run = RunFolder(Path("runs", f"{number:03}"))
    facts = {"started": f"2027-01-01T00:00:00.{number:03}", "status": status, "code": {}}
    run.update_summary(**facts | {"eval_means": {"return": score, "length": 1}} | summary)
    run.write_config(copy.deepcopy(config_of(*overrides)) | {"seed": seed, "name": f"run {number}"})
    for step in (1, 2, 3):
        run.append_metrics(
            {"step": 1000 * step, "time/train_seconds": step / 2, "eval/return": score * step / 3}
        )


def compared():
    return analysis.compare(entries.read(*entries.find(["runs"])), "return").as_dict()


def test_groups_verdicts_and_runs_that_do_not_count():
    for seed in range(5):
        stored(100 + seed, seed, "agent.lr=0.1")
        stored(99.5 + seed, seed, "agent.lr=0.2", "threads=2")
        stored(seed, seed, "agent=dqn")
    stored(9999, 0, "agent.lr=0.3")
    stored(50, 0, "agent.lr=0.3")
    for seed, status in enumerate(["failed", "failed", "pruned", "running", "interrupted"]):
        stored(9999, seed, "agent.lr=0.3", status=status)
    [env] = compared()["envs"]
    assert [(group["label"], group["iqm"], group["verdict"]) for group in env["groups"]] == [
        ("agent=ppo agent.lr=0.1", 102, "highest"),
        ("agent=ppo agent.lr=0.2", 101.5, "no clear difference"),
        ("agent=ppo agent.lr=0.3", 50, "too few seeds to tell"),
        ("agent=dqn", 2, "worse than the first"),
    ]
    lonely = env["groups"][2]
    assert [lonely[key] for key in ("seeds", "repeated", "failed", "pruned", "unfinished")] == [1, 2, 1, 1, 2]
    assert lonely["interval"] is None
    assert env["groups"][0]["beats"]["agent=ppo agent.lr=0.2"] == 15 / 25


def test_returns_are_never_pooled_raw_across_envs():
    for seed in range(5):
        for lr, large, small_one in ((0.1, 1000, 0), (0.2, 900, 1)):
            stored(large, seed, f"agent.lr={lr}")
            for gravity in (1, 2):
                stored(small_one, seed, f"agent.lr={lr}", "env.id=Pendulum-v1", f"env.kwargs.g={gravity}")
    result = compared()
    assert [env["env"] for env in result["envs"]] == [
        "CartPole-v1",
        *(f"Pendulum-v1 env.kwargs.g={g}" for g in (1, 2)),
    ]
    assert [group["iqm"] for group in result["envs"][0]["groups"]] == [1000, 900]
    best, other = result["overall"]["groups"]
    assert (best["label"], best["iqm"], other["beats_best"]) == (
        "agent.lr=0.2",
        pytest.approx(7 / 9),
        pytest.approx(1 / 3),
    )


def test_wrappers_and_action_repeat_make_another_task():
    for changes in ((), ("env.action_repeat=2",), ("env.wrappers=[TimeAwareObservation]",)):
        stored(1, 0, *changes)
    assert {env["env"] for env in compared()["envs"]} == {
        "CartPole-v1",
        "CartPole-v1 env.action_repeat=2",
        'CartPole-v1 env.wrappers=["TimeAwareObservation"]',
    }


def test_users_text_stays_text_in_every_output():
    hostile = "=cmd|<script>alert(1)</script>[bold]"
    for seed in range(3):
        stored(seed, seed, f"env.id='{hostile}'")
    assert hostile in forked("compare", "runs", "--csv", "out.csv", "--html", "out.html")
    [row] = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert (row["env"], row["seeds"], row["iqm"]) == (f"'{hostile}", "3", "1.0")
    page = Path("out.html").read_text()
    assert "<script" not in page
    assert "://" not in page
    assert page.count("<polyline") == 2
    assert json.loads(forked("compare", "runs/000", "runs/001", "--json"))["envs"][0]["groups"][0][
        "scores"
    ] == [
        0,
        1,
    ]
    assert "Did you mean 'length'" in forked("compare", "runs", "--metric", "lenght", code=2)
    assert "must end in .csv" in forked("compare", "runs", "--csv", "runs/000/summary.json", code=2)


@pytest.fixture
def page():
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        yield browser.new_page(viewport={"width": 1900, "height": 900})
        browser.close()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_report_and_a_sweeps_runs_on_one_chart(page, tmp_path):
    rlx("sweep", *small("ppo", "agent.lr=0.1,0.01", "seed=0,1", "tracking.enabled=true", "sweep_dir=sweep"))
    page.goto((tmp_path / "sweep" / "report.html").as_uri())
    expect(page.get_by_role("img", name="return by env steps")).to_be_visible()
    expect(page.locator("polyline")).to_have_count(4)
    with subprocess.Popen(command("ui"), stdout=subprocess.PIPE, text=True) as ui:
        try:
            page.goto(next(line.strip() for line in ui.stdout if line.startswith("http")))
            expect(page.get_by_role("link", name="agent.lr=0.01 seed=1")).to_be_visible(timeout=60_000)
            # MLflow draws each run twice: as it is, and smoothed.
            expect(page.locator(".js-plotly-plot").first.locator("g.trace")).to_have_count(8, timeout=60_000)
        finally:
            ui.terminate()
