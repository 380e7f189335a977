import json
from pathlib import Path

import pytest
from helpers import PROBES, small, write
from in_process import cli, own_plugins  # noqa: F401

from rlx.engine.checkpoints import Checkpoints
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import same_weights, untimed_metrics

pytestmark = pytest.mark.usefixtures("own_plugins")
DIARY = """
import json
from rlx.core import Callback, Settings, register, settings

@settings
class DiaryConfig(Settings):
    stop_in: str = ""
    fail_in: str = ""
    metric: str = "diary/lines"

@register("diary")
class Diary(Callback):
    Config = DiaryConfig

    def __init__(self, config):
        super().__init__(config)
        self.lines, self._handle = [], object()

    def note(self, hook, run):
        self.lines.append(f"{hook} {run.step}")
        if hook == self.config.stop_in:
            run.stop("enough")
        if hook == self.config.fail_in:
            raise KeyError("lost")

    def on_start(self, run):
        self.note("start", run)

    def on_evaluation(self, run, scores):
        self.note("evaluation", run)
        return {"diary/doubled": 2 * scores["return"]}

    def on_metrics(self, run, row):
        self.note("metrics", run)
        return {self.config.metric: len(self.lines)}

    def on_checkpoint(self, run):
        self.note("checkpoint", run)

    def on_end(self, run, result):
        (run.folder / "diary.json").write_text(json.dumps([*self.lines, result["eval_return_mean"]]))
"""


def train(folder, *overrides, code=0):
    write("plugins/diary.py", DIARY)
    write("conf/callback/diary.yaml", "diary:\n  _target_: diary\n")
    paces = ("log_every=16", "checkpoint.every=32", f"env.id={PROBES}:Constant-v0")
    output = cli("train", *small("ppo", *paces, f"run_dir={folder}", *overrides), code=code)
    return output if code else RunFolder(Path(folder))


def test_hooks_run_at_their_points_add_metrics_and_change_no_result():
    run = train("run", "callback=[diary,plateau]")
    assert json.loads((run.path / "diary.json").read_text()) == [
        *("start 0", "metrics 16", "evaluation 32", "metrics 32", "checkpoint 32"),
        *("metrics 48", "evaluation 64", "metrics 64", "checkpoint 64", 5.0),
    ]
    last = untimed_metrics(run)[-1]
    assert (last["diary/doubled"], last["diary/lines"], last["plateau/waited"]) == (10, 8, 1)
    assert same_weights(run, train("plain", "callback=null"))


@pytest.mark.parametrize(("hook", "step"), [("start", 0), ("metrics", 16), ("checkpoint", 32)])
def test_a_stopped_run_is_scored_exported_and_can_go_on(hook, step):
    run = train("run", "callback=diary", f"callback.diary.stop_in={hook}")
    summary = run.summary()
    assert (summary["status"], summary["steps"], summary["stopped_by"]) == ("finished", step, "diary: enough")
    assert run.policy_file.exists()
    cli("resume", "run", "callback.diary.stop_in=never")
    assert (run.summary()["steps"], run.summary()["stopped_by"]) == (64, None)
    assert same_weights(run, train("plain"))


def test_a_plateau_is_counted_across_a_kill():
    run = train("run", "callback=plateau", "callback.plateau.patience=2", "steps=1000", "checkpoint.keep=9")
    rows = untimed_metrics(run)
    assert (
        run.summary()["steps"] == 96
    )  # The return is always 5, so the evaluations at 64 and 96 gain nothing.
    for kept in (96, 64):
        Checkpoints(run.checkpoints).drop_after(kept)
        run.update_summary(status="running")
        cli("resume", "run")
        assert (run.summary()["status"], untimed_metrics(run)) == ("finished", rows)
    assert train("timed", "callback=time_limit", "callback.time_limit.seconds=1e-9").summary()["steps"] == 16


def test_a_plateau_with_no_evaluations_to_watch_says_so():
    assert "eval.every=null has none" in cli("train", *small("ppo", "callback=plateau", "eval.every=null"))


def test_a_fault_names_the_callback():
    failed = train("a", "callback=diary", "callback.diary.fail_in=evaluation", code=1)
    assert "The callback 'diary' failed in on_evaluation at step 32: KeyError" in failed
    assert "diary.py, line" in failed
    assert RunFolder(Path("a")).summary()["status"] == "failed"
    assert "'step', which is taken" in train("b", "callback=diary", "callback.diary.metric=step", code=1)
    assert "Did you mean 'callback.diary.metric'" in train(
        "c", "callback=diary", "callback.diary.metrc=1", code=2
    )
    assert "Did you mean 'diary'" in train("c", "callback=dairy", code=2)
    assert "'callback.diary' needs a _target_" in train("c", "callback.diary.metric=x", code=2)
    assert not Path("c").exists()
