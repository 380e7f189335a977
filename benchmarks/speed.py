"""Training steps/s of rlx and Stable-Baselines3 with equal settings, taken in turn on an idle machine.

python benchmarks/speed.py [PRESET...] [--repeats 3]

Both sides are timed over the last 80% of a shortened run, collecting and learning but not evaluating.
rlx runs as a user would, with tracking and checkpoints on. SB3 gets its better thread count.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = {"ppo_cartpole": 30_000, "dqn_cartpole": 7_500, "sac_pendulum": 1_000}
WARM_SHARE = 0.2


def rlx_speed(preset: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [
            f"experiment={preset}",
            f"steps={STEPS[preset]}",
            "compile=true",
            "device=cpu",
            "run_dir=run",
        ]
        quiet = ["eval.every=null", "eval.final_episodes=1", "log_level=error"]
        subprocess.run([sys.executable, "-m", "rlx", "train", *overrides, *quiet], cwd=folder, check=True)
        rows = [json.loads(line) for line in Path(folder, "run", "metrics.jsonl").read_text().splitlines()]
    first, last = next(row for row in rows if row["step"] >= WARM_SHARE * STEPS[preset]), rows[-1]
    return (last["step"] - first["step"]) / (last["time/train_seconds"] - first["time/train_seconds"])


def sb3_speed(preset: str, threads: int) -> float:
    command = [
        sys.executable,
        str(Path(__file__).with_name("sb3_train.py")),
        preset,
        str(STEPS[preset]),
        str(threads),
    ]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(STEPS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Preset | rlx | SB3 | SB3's threads | Ratio |\n|---|---|---|---|---|")
    for preset in arguments.presets:
        tried = {count: sb3_speed(preset, count) for count in {1, min(os.cpu_count() or 1, 8)}}
        threads = max(tried, key=tried.__getitem__)
        pairs = [(rlx_speed(preset), sb3_speed(preset, threads)) for _ in range(arguments.repeats)]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        print(f"| `{preset}` | {ours:,.0f} | {theirs:,.0f} | {threads} | {ours / theirs:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
