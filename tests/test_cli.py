import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import PROBES, command, forked, rlx, small, train

from rlx.io.run_folder import RunFolder


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rlx", "--help"], capture_output=True, text=True
    )
    assert all(name in done.stdout for name in ("train", "eval", "record", "import", "describe", "new", "ui"))
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {
        "torch",
        "numpy",
        "hydra",
        "mlflow",
        "rich",
    }


def test_cfg_job_prints_the_config_wherever_the_flag_stands():
    shown = yaml.safe_load(rlx("train", "agent=sac", "--cfg", "job", "seed=4"))
    assert (shown["agent"]["_target_"], shown["seed"]) == ("sac", 4)
    assert not list(Path().iterdir())


def test_a_run_leaves_its_record_and_says_what_comes_next():
    arguments = small("ppo", f"env.id={PROBES}:Match-v0", "compile=auto")
    output = rlx("train", *arguments, env={"CXX": "no-such-compiler", "RLX_CACHE_DIR": "/dev/null/cache"})
    [folder] = Path("outputs").glob("*Match-v0/ppo/*")
    summary = RunFolder(folder).summary()
    assert "No C++ compiler was found, so this runs eagerly" in output
    assert "100%  step 64" in output
    assert f"Return {summary['eval_return_mean']:.1f}" in output
    assert f"rlx eval {folder}" in output
    assert (summary["format"], summary["status"], summary["steps"], summary["compiled"]) == (
        1,
        "finished",
        64,
        False,
    )
    assert yaml.safe_load((folder / ".hydra" / "overrides.yaml").read_text()) == arguments
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    expected = {
        "train/return",
        "train/length",
        "train/is_success",
        "eval/return",
        "eval/length",
        "eval/is_success",
    }
    assert last.keys() >= expected | {"step", "loss/policy", "time/steps_per_s"}
    assert "needs a C++ compiler" in forked("train", "compile=true", env={"CXX": "no-such-compiler"}, code=2)


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command("train", *small()), stdout=theirs, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):
            while True:
                shown += screen.read(4096)
    assert process.returncode == 0
    assert all(text in shown.decode() for text in ("━", "steps/s", "left", "Scoring and exporting"))


def test_eval_repeats_the_score_and_takes_options():
    run = train("ppo", "env.id=Pendulum-v1", "run_dir=somewhere else")

    def result(*arguments, name="latest"):
        return json.loads(forked("eval", name, "--json", *arguments))

    assert result()["eval_return_mean"] == run.summary()["eval_return_mean"]
    changed = result("env.max_episode_steps=9", "--episodes", "5", "--checkpoint", "last", name=run.path)
    assert (len(changed["returns"]), changed["eval_means"]["length"], changed["checkpoint"]) == (5, 9, 64)
    assert result("--stochastic")["eval_return_mean"] != run.summary()["eval_return_mean"]
    assert "do not fit the run's policy" in forked("eval", "latest", "env.id=CartPole-v1", code=2)
    assert "Choose from: best, last" in forked("eval", "latest", "--checkpoint", "7", code=2)
    forked("export", "latest", "-o", "out/é, 1.onnx")
    assert Path("out/é, 1.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "latest"], "There is no run"),
        (["resume", "nowhere"], "'nowhere' is not a folder"),
        (["export", "."], "has no summary.json"),
        (["train", "--config-dir", "nowhere"], "is not a folder"),
        (["train", "--bogus"], "No such option"),
        (["train", "tracking.uri=./mlruns"], "sqlite:///"),
        (["list", "agnets"], "Did you mean 'agent'"),
        (["ui"], "no MLflow database"),
    ],
)
def test_wrong_input_exits_with_2(arguments, message):
    assert message in rlx(*arguments, code=2)
    assert not list(Path().iterdir())
