"""SIGKILL at 100 random moments, and runs of ten times the usual length. Linux only.

python benchmarks/faults.py [--seed N] [--keep] [TRIAL...]

It exits with 1 if a resumed run differs from the unbroken one, or if a long run grows.
"""

import argparse
import contextlib
import fcntl
import os
import random
import runpy
import shutil
import signal
import struct
import sys
import tempfile
import time
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import psutil

from rlx.app.cli import main as rlx_main
from rlx.app.sweep.pools import Nursery
from rlx.app.sweep.worker import send_output_to
from rlx.engine.checkpoints import Checkpoints
from rlx.io import onnx_export, tracking
from rlx.io.run_folder import RunFolder, runs_under
from rlx.testing.contract import same_weights, untimed_metrics

THERMAL = Path(__file__).absolute().parents[1] / "examples" / "thermal"
PHASES = "start-up", "training", "checkpoint", "compilation", "export", "MLflow write"
MOST_GROWTH_MB, MOST_CHECKPOINTS = 10, 5

QUIET = "tracking.enabled=false compile=false eval.episodes=2"
TINY = f"{QUIET} network.hidden=[16] agent.batch_size=32 env.max_episode_steps=120"
PPO = f"{TINY} agent=ppo agent.rollout_steps=32 agent.epochs=2"
OFF_POLICY = f"{TINY} agent.rollout_steps=16 agent.updates=2 agent.warmup=100 memory.capacity=1000"


@dataclass(frozen=True)
class Trial:
    command: str
    aims: dict[str, int]
    """How many kills wait for each phase. Each is counted by where it really lands."""
    starting_seconds: float = 0.5


USUAL = {"start-up": 3, "training": 6, "checkpoint": 4, "export": 2}
KILLED = {
    "ppo-compiled": Trial(
        "train compile=true tracking.enabled=false steps=4e4 eval.every=1e4 eval.final_episodes=4",
        {"compilation": 5, "training": 3, "checkpoint": 2, "export": 1},
    ),
    "ppo-mlflow": Trial(
        f"train {PPO} env.num_envs=2 steps=1e4 tracking.enabled=true", {"MLflow write": 9, "training": 2}
    ),
    "ppo-box2d": Trial(
        f"train {PPO} env.id=BipedalWalker-v3 env.num_envs=2 env.workers=1 steps=2500 eval.every=1000",
        {"start-up": 1, "training": 5, "checkpoint": 2, "export": 1},
    ),
    "dqn-box2d": Trial(f"train agent=dqn env=box2d memory=prioritized {OFF_POLICY} steps=3000", USUAL),
    "sac-mujoco": Trial(f"train agent=sac env=mujoco env.id=Hopper-v5 {OFF_POLICY} steps=2000", USUAL),
    "ppo-mujoco": Trial(
        f"train env=mujoco {PPO} env.num_envs=2 steps=4000 eval.every=1000",
        {"start-up": 1, "training": 4, "checkpoint": 2, "export": 1},
    ),
    "dqn-atari": Trial(
        f"train agent=dqn env=atari {OFF_POLICY} network.convs=[[4,8,4]] network.image_width=8 "
        "agent.batch_size=8 memory.capacity=300 env.num_envs=2 steps=1000 eval.every=500 eval.episodes=1",
        {"start-up": 1, "training": 5, "checkpoint": 2, "export": 1},
    ),
    "fit": Trial(
        f"fit ../../graph.yaml ../../logs.csv {QUIET} network.hidden=[8] agent.members=2 "
        "agent.horizon=2 agent.rollout_steps=4 steps=160 eval.every=40",
        {"start-up": 2, "training": 6, "checkpoint": 3, "export": 1},
    ),
    "sweep": Trial(
        f"sweep {PPO} steps=3000 seed=0,1 agent.lr=1e-3,1e-4 --jobs 2",
        {"start-up": 1, "training": 6, "checkpoint": 3},
        starting_seconds=5.0,
    ),
}
LONG = {
    "long-ppo": "train steps=1e6 checkpoint.every=1e4",
    "long-dqn": f"train agent=dqn memory=prioritized {OFF_POLICY} memory.capacity=2e4 agent.updates=1 "
    "env.num_envs=32 steps=1e6 checkpoint.every=1e4 eval.every=2e4",
}


def _command(arguments: Sequence[str], environment: dict[str, str]) -> None:
    os.setsid()  # All that it starts can then be found, whatever becomes of it.
    os.environ.clear()
    os.environ.update(environment)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    tempfile.tempdir = None
    sys.modules["__main__"] = types.ModuleType("__main__")  # Or else each subprocess would import this file.
    send_output_to("output")
    export = onnx_export.export

    def marked(*arguments: Any) -> None:
        Path("exporting").touch()
        export(*arguments)
        Path("exporting").unlink()

    onnx_export.export = marked
    sys.argv = ["rlx", *arguments]
    rlx_main()


class Life:
    """One command in the folder `place`, with all the processes that it starts."""

    def __init__(self, nursery: Nursery, place: Path, arguments: Sequence[str], more: dict[str, str]) -> None:
        place.mkdir(parents=True, exist_ok=True)
        self.place, self.run, self.began = place, RunFolder(place / "run"), time.time()
        self.output = place / "output"
        self.output.write_text("")
        (place / "exporting").unlink(missing_ok=True)
        with contextlib.chdir(place):
            self.process = nursery.fork(_command, arguments, os.environ | more)
        self._family: list[psutil.Process] = []
        self._listed_at = 0.0

    def family(self) -> list[psutil.Process]:
        self._family, self._listed_at = [], time.monotonic()
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                ours = self.process.pid in (pid, os.getsid(pid))
                if ours and (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                    self._family.append(process)
        return self._family

    def until(self, condition: Callable[[], object], pause: float = 0.02) -> None:
        """Wait for it, or for the command's end."""
        while self.process.is_alive() and not condition():
            time.sleep(pause)
            if time.monotonic() - self._listed_at > 1:
                self.family()

    def _is_new(self, *patterns: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            paths = (path for pattern in patterns for path in self.place.glob(pattern))
            return any(path.stat().st_ctime > self.began for path in paths)
        return False

    def _writes_to_mlflow(self) -> bool:
        """Whether the database is being made, or SQLite's write lock on it is held."""
        with (
            contextlib.suppress(FileNotFoundError),
            (self.place / "outputs/mlflow.db-shm").open("rb") as file,
        ):
            asked = struct.pack("hhqqi", fcntl.F_RDLCK, os.SEEK_SET, 120, 1, 0)
            if struct.unpack("hhqqi", fcntl.fcntl(file, fcntl.F_GETLK, asked))[0] == fcntl.F_WRLCK:
                return True
        return self._is_new("outputs/.mlflow.db.*.new")

    def is_in(self, phase: str) -> bool:
        match phase:
            case "MLflow write":
                return self._writes_to_mlflow()
            case "export":
                return (self.place / "exporting").exists()
            case "compilation":
                return "Compiling" in self.output.read_text() and self.run.summary()["compiled"] is None
            case "checkpoint":
                return self._is_new("run/checkpoints/.*", "run/runs/*/checkpoints/.*")
            case "training":
                return self._is_new("run/train.log", "run/runs/*/train.log")
        return True

    def _signal(self, family: list[psutil.Process], number: int) -> None:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self) -> str | None:
        """End every process at once, as a pre-emption does. Gives the phase, if the command was alive."""
        self._signal(self._family, signal.SIGSTOP)
        self._signal(self.family(), signal.SIGSTOP)
        phase = next(filter(self.is_in, reversed(PHASES)))
        while family := self.family():
            self._signal(family, signal.SIGKILL)
            time.sleep(0.01)
        self.process.join()
        if self.process.exitcode == -signal.SIGKILL:
            return phase
        self.finish()
        return None

    def finish(self) -> None:
        self.process.join()
        assert self.process.exitcode == 0, f"In {self.place}:\n{self.output.read_text()}"
        deadline = time.monotonic() + 10
        while left := self.family():
            assert time.monotonic() < deadline, f"Processes were left behind: {left}"
            time.sleep(0.1)


def logged_bytes(place: Path) -> int:
    """A measure of progress that costs little to poll."""
    return sum(
        path.stat().st_size for at in ("run", "run/runs/*") for path in place.glob(f"{at}/metrics.jsonl")
    )


def plan_kills(trial: Trial, rng: random.Random) -> list[tuple[str, float]]:
    """Each kill's aim, and the share of the run that it lets pass first."""
    aims = list(Counter(trial.aims).elements())
    rng.shuffle(aims)
    aims.sort(key=lambda aim: {"compilation": -1, "export": 1}.get(aim, 0))
    shares = sorted(rng.uniform(0, 0.9) for _ in aims)
    kills = [
        (aim, share * (aim in ("training", "checkpoint"))) for aim, share in zip(aims, shares, strict=True)
    ]
    # A folder is made in a moment, so one of the kills at start-up waits for that.
    if trial.aims.get("start-up", 0) > 1:
        kills.insert(0, ("new folder", kills.pop(aims.index("start-up"))[1]))
    return kills


def wait_for(life: Life, aim: str, trial: Trial, cold: bool, rng: random.Random) -> None:
    if aim == "new folder":
        return life.until(life.run.config_file.exists, 0.001)
    for _ in range(rng.randrange(3) if aim == "MLflow write" else 0):
        life.until(lambda: life.is_in(aim), 0.001)
        life.until(lambda: not life.is_in(aim), 0.001)
    life.until(lambda: life.is_in(aim), {"checkpoint": 0.002, "MLflow write": 0.001}.get(aim, 0.01))
    lasts = {"start-up": trial.starting_seconds, "training": 0.05, "checkpoint": 0.002, "compilation": 12.0}
    lasts |= {"export": 3.0 if cold else 0.03, "MLflow write": 0.0005}
    life.process.join(rng.uniform(0, lasts[aim]))


def check_same(resumed: RunFolder, whole: RunFolder) -> None:
    assert same_weights(resumed, whole), "The weights differ."
    assert untimed_metrics(resumed) == untimed_metrics(whole), "The metrics differ."
    facts = []
    for run in (resumed, whole):
        summary, [shipped] = run.summary(), run.path.glob("*.onnx")
        saved = Checkpoints(run.checkpoints).latest_state()
        assert saved and not any(each["restarted_envs"] or each["changes"] for each in summary["resumes"])
        untimed = {key: value for key, value in saved[1]["position"].items() if "seconds" not in key}
        if "fit" in summary:
            del saved[1]["random"]  # A fit neither seeds the shared generators nor draws from them.
        result = [summary[key] for key in ("status", "steps", "checkpoint", "eval_return_mean", "compiled")]
        facts.append([result, saved[1] | {"position": untimed}, onnx.load(shipped).graph.SerializeToString()])
    np.testing.assert_equal(*facts)
    assert not [*resumed.path.rglob("*.partial"), *resumed.path.rglob(".removing")], "Litter was left."


def check_mlflow(run: RunFolder, outputs: Path) -> None:
    os.environ.update(tracking.QUIET_MLFLOW, MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")
    import mlflow

    mlflow.set_tracking_uri(tracking.database_uri(outputs))
    [record] = mlflow.search_runs(search_all_experiments=True, output_format="list")
    assert (record.info.run_id, record.info.status) == (run.summary()["mlflow_run_id"], "FINISHED")
    for key in ("loss/value", "eval/return"):
        history = mlflow.MlflowClient().get_metric_history(record.info.run_id, key)
        rows = [(row["step"], row[key]) for row, _ in run.read_metrics() if key in row]
        assert sorted((metric.step, metric.value) for metric in history) == rows, f"MLflow's {key} differs."
    assert mlflow.onnx.load_model(f"runs:/{record.info.run_id}/policy") == onnx.load(run.policy_file)


def kill_and_resume(nursery: Nursery, place: Path, trial: Trial, rng: random.Random) -> Counter[str]:
    first = trial.command.split()
    sweeps, cold = first[0] == "sweep", "compilation" in trial.aims
    first.append("sweep_dir=run" if sweeps else "run_dir=run")
    Life(nursery, place / "whole", [*first, "tracking.enabled=false"], {}).finish()
    total, whole = logged_bytes(place / "whole"), list(runs_under(place / "whole" / "run"))
    assert whole
    (place / "tmp").mkdir()
    # With caches of its own, ours and torch's, it compiles apart from the unbroken run.
    more = {"TMPDIR": str(place / "tmp")}
    if cold:
        more |= {"RLX_CACHE_DIR": str(place / "cache"), "TORCHINDUCTOR_CACHE_DIR": str(place / "inductor")}

    def next_life(here: Path) -> Life:
        began = not sweeps and (here / "run" / "summary.json").exists()
        return Life(nursery, here, ["resume", "run"] if began else first, more)

    kills, landed = plan_kills(trial, rng), Counter[str]()
    while kills:  # A run that ends before its last kill is followed by another.
        here = Path(tempfile.mkdtemp(dir=place))
        while kills:
            (aim, share), life = kills[0], next_life(here)
            life.until(lambda: logged_bytes(here) >= share * total)  # noqa: B023  (called at once)
            wait_for(life, aim, trial, cold, rng)
            if (phase := life.kill()) is None:
                break
            landed[phase] += 1
            del kills[0]
        else:
            next_life(here).finish()
        for path in whole:
            check_same(RunFolder(here / path.relative_to(place / "whole")), RunFolder(path))
        if "MLflow write" in trial.aims:
            check_mlflow(RunFolder(here / "run"), here / "outputs")
    return landed


def samples(life: Life) -> Iterator[tuple[int, float, int, float]]:
    """While it trains: the step, resident MB, the number of checkpoints and their MB."""
    process, step, offset = psutil.Process(life.process.pid), 0, 0
    while life.process.is_alive():
        time.sleep(0.2)
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            memory, sizes = (
                process.memory_info().rss,
                [f.stat().st_size for f in life.run.checkpoints.glob("*/*")],
            )
            for row, offset in life.run.read_metrics(offset):  # noqa: B007, B020
                step = int(row["step"])
            yield step, memory / 1e6, len(Checkpoints(life.run.checkpoints).all()), sum(sizes) / 1e6


def run_long(nursery: Nursery, place: Path, command: str) -> str:
    life = Life(nursery, place, [*command.split(), "run_dir=run"], {})
    seen = np.array(list(samples(life)))
    life.finish()
    share = seen[:, 0] / life.run.summary()["steps"]
    early, late = (seen[(share >= low) & (share < high)].max(0) for low, high in ((0.1, 0.3), (0.8, 0.99)))
    most = seen.max(0)
    found = (
        f"{early[1]:.1f} MB in memory early and {late[1]:.1f} MB late; "
        f"at most {most[2]:.0f} checkpoints, of {most[3]:.1f} MB"
    )
    assert late[1] - early[1] < MOST_GROWTH_MB and most[2] <= MOST_CHECKPOINTS, found
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join([*KILLED, *LONG])}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", action="store_true", help="keep the folders, as after a failure")
    options = parser.parse_args()
    root = Path(tempfile.mkdtemp(prefix="faults-"))
    os.environ |= {"RLX_DATA_DIR": str(root / "data"), "OMP_NUM_THREADS": "1"}
    runpy.run_path(str(THERMAL / "process.py"))["main"](root / "logs.csv")
    shutil.copy(THERMAL / "graph.yaml", root)
    total, failed = Counter[str](), []
    with contextlib.closing(Nursery()) as nursery:
        for name in options.trials or [*KILLED, *LONG]:
            began = time.monotonic()
            try:
                if name in LONG:
                    found = run_long(nursery, root / name, LONG[name])
                else:
                    rng = random.Random(f"{name} {options.seed}")
                    total += (landed := kill_and_resume(nursery, root / name, KILLED[name], rng))
                    found = f"identical after {counts(landed)}"
            except AssertionError as error:
                failed.append(name)
                found = f"FAILED: {error}"
            print(f"{name} ({time.monotonic() - began:.0f} s): {found}", flush=True)
    print(f"In all, identical after {counts(total)}")
    if failed or options.keep:
        print(f"The folders are in {root}")
    else:
        shutil.rmtree(root)
    sys.exit(bool(failed))


def counts(landed: Counter[str]) -> str:
    return f"{landed.total()} kills: " + ", ".join(
        f"{landed[each]} {each}" for each in PHASES if landed[each]
    )


if __name__ == "__main__":
    main()
