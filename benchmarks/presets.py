"""Train each preset on several seeds, and set its median score beside the reference.

python benchmarks/presets.py [PRESET...] [--folder DIR] [--jobs N]

Each seed is scored on 100 greedy episodes. Runs that are already finished in `--folder` are not repeated.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from rlx.app.compose import compose

RLX = [sys.executable, "-m", "rlx"]
# The median return to reach, and the number of seeds.
REFERENCE: dict[str, tuple[float | str, int]] = {
    # A little under RL Baselines3 Zoo's published single runs, in no more steps than theirs.
    "ppo_cartpole": (495, 5),
    "dqn_cartpole": (475, 5),
    "sac_pendulum": (-165, 5),
    "a2c_cartpole": (495, 5),
    "ppo_acrobot": (-82, 5),
    "dqn_acrobot": (-85, 5),
    "dqn_mountaincar": (-115, 5),
    "ppo_pendulum": (-190, 5),
    "td3_pendulum": (-165, 5),
    "ddpg_pendulum": (-165, 5),
    "ppo_lunarlander": (230, 5),
    "ppo_cartpole_novel": (475, 5),
    "ppo_halfcheetah": ("SB3", 3),
    "dqfd_mountaincar": ("dqn_mountaincar", 5),
    "ppo_vizdoom": (60, 3),
}
REFERENCE |= {
    f"{agent}_cartpole": (475, 3)
    for agent in (
        "vpg",
        "impala",
        "apex",
        "discrete_sac",
        "bc",
        "dqfd",
        "sb3_ppo",
        "sb3_a2c",
        "sb3_dqn",
        "sb3_trpo",
        "sb3_qrdqn",
    )
}
REFERENCE |= {
    f"{agent}_pendulum": (-200, 3)
    for agent in ("naf", "sb3_sac", "sb3_td3", "sb3_ddpg", "sb3_tqc", "sb3_crossq")
}
# Presets that learn from 20 episodes of another's seed 0, each with at least this return.
TEACHERS = {
    "dqfd_mountaincar": ("dqn_mountaincar", -120),
    "dqfd_cartpole": ("ppo_cartpole", 475),
    "bc_cartpole": ("ppo_cartpole", 475),
}


class Bench:
    def __init__(self, folder: Path, jobs: int | None) -> None:
        self.folder = folder.absolute()
        self.flags = ["--jobs", str(jobs)] if jobs else []

    def runs(self, preset: str) -> dict[Path, dict]:
        """The summary of each seed's run."""
        overrides = [f"experiment={preset}", "tracking.enabled=false", "eval.final_episodes=100", "threads=1"]
        if preset in TEACHERS:
            overrides.append(f"dataset={self.dataset(*TEACHERS[preset])}")
        sweep = self.folder / preset
        seeds = [f"seed=range({REFERENCE[preset][1]})", f"sweep_dir={sweep}"]
        subprocess.run(
            [*RLX, "sweep", *overrides, *seeds, *self.flags], check=True, stdout=subprocess.DEVNULL
        )
        found = {path.parent: json.loads(path.read_text()) for path in sweep.glob("runs/*/summary.json")}
        if len(found) > REFERENCE[preset][1]:
            sys.exit(f"{sweep} also holds runs of other settings. Delete it.")
        return dict(sorted(found.items(), key=lambda run: int(run[1]["swept"]["seed"])))

    def dataset(self, teacher: str, least: float) -> Path:
        path = self.folder / f"{teacher}-v0"
        if not path.exists():
            options = ["-o", path, "--episodes", "20", f"--min-return={least}"]
            subprocess.run(
                [*RLX, "record", next(iter(self.runs(teacher))), *options], check=True, stdout=sys.stderr
            )
        return path

    def scores(self, preset: str) -> list[float]:
        if preset != "SB3":
            return [summary["eval_return_mean"] for summary in self.runs(preset).values()]
        file = self.folder / "sb3_halfcheetah.yaml"
        if not file.exists():
            script = [sys.executable, Path(__file__).with_name("sb3_halfcheetah.py")]
            outputs = (subprocess.check_output([*script, str(seed)], cwd=self.folder) for seed in range(3))
            file.write_text(yaml.safe_dump([float(output.split()[-1]) for output in outputs]))
        return yaml.safe_load(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(REFERENCE))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    missed = []
    print("| Preset | Budget | Reference | Median | Each seed |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(arguments.folder or Path(temporary), arguments.jobs)
        for preset in arguments.presets:
            scores, wanted = bench.scores(preset), REFERENCE[preset][0]
            reference = statistics.median(bench.scores(wanted)) if isinstance(wanted, str) else wanted
            shown = f"{reference:.1f} ({wanted})" if isinstance(wanted, str) else reference
            median, each = statistics.median(scores), ", ".join(f"{value:.0f}" for value in scores)
            steps = int(compose([f"experiment={preset}"]).config["steps"])
            print(f"| `{preset}` | {steps:,} | {shown} | {median:.1f} | {each} |", flush=True)
            if median < reference:
                missed.append(preset)
    sys.exit(f"Under the reference: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
