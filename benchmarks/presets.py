"""Train each preset on several seeds, and set its median score beside the reference.

python benchmarks/presets.py [PRESET...] [--seeds 5]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# The median return to reach, over 100 greedy episodes a seed. Each is a little under RL Baselines3 Zoo's
# published single run.
REFERENCE = {"ppo_cartpole": 495, "dqn_cartpole": 475, "sac_pendulum": -165}


def score(preset: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"experiment={preset}", f"seed={seed}", "run_dir=run", "tracking.enabled=false"]
        subprocess.run(
            [sys.executable, "-m", "rlx", "train", *overrides, "log_level=error"], cwd=folder, check=True
        )
        return json.loads(Path(folder, "run", "summary.json").read_text())["eval_return_mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(REFERENCE))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Preset | Reference | Median | Each seed |\n|---|---|---|---|")
    missed = []
    for preset in arguments.presets:
        scores = [score(preset, seed) for seed in range(arguments.seeds)]
        median, each = statistics.median(scores), ", ".join(f"{value:.1f}" for value in scores)
        print(f"| `{preset}` | {REFERENCE[preset]} | {median:.1f} | {each} |", flush=True)
        if median < REFERENCE[preset]:
            missed.append(preset)
    sys.exit(f"Under the reference: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
