"""Whether bf16 matmuls may be the default: train the same seeds in fp32 and in bf16, and compare returns.

python benchmarks/precision.py [PRESET...] [--seeds 10] [--folder DIR] [--jobs N] [--set KEY=VALUE...]

A task passes if the 95% lower bound of the mean change in return is within 3% of the gap from a random policy
to the reference. The bound is Student's, one-sided, on each seed's change. The exit code is 0 if all pass.
Runs that are already finished in `--folder` are not repeated.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from presets import REFERENCE, RLX
from scipy import stats

# bf16 reaches only wide layers, and these presets have them.
PRESETS = ["dqn_cartpole", "dqn_acrobot", "sac_pendulum"]
CONFIDENCE, ALLOWED = 0.95, 0.03
SCORING = ["tracking.enabled=false", "eval.final_episodes=100", "threads=1"]


def lower_bound(changes: np.ndarray) -> float:
    return float(changes.mean() - stats.t.ppf(CONFIDENCE, len(changes) - 1) * stats.sem(changes))


def sweep(folder: Path, arguments: list[str], seeds: int) -> list[Path]:
    """The run folders, in the order of their seeds."""
    command = [*RLX, "sweep", *SCORING, f"seed=range({seeds})", f"sweep_dir={folder}", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    runs = [path.parent for path in folder.glob("runs/*/summary.json")]
    if len(runs) != seeds:
        sys.exit(f"{folder} also holds runs of other settings. Delete it.")
    return sorted(runs, key=lambda run: config(run)["seed"])


def config(run: Path) -> dict:
    return yaml.safe_load((run / "config.yaml").read_text())


def scores(runs: list[Path]) -> np.ndarray:
    return np.array([json.loads((run / "summary.json").read_text())["eval_return_mean"] for run in runs])


def losses(run: Path) -> list[float | None]:
    return [json.loads(line).get("loss/total") for line in (run / "metrics.jsonl").read_text().splitlines()]


def passes(preset: str, folder: Path, options: argparse.Namespace) -> bool:
    """Prints the task's row."""
    given = [f"experiment={preset}", *options.set, *(["--jobs", str(options.jobs)] if options.jobs else [])]
    full, half = (
        sweep(folder / kind, [f"precision={kind}", *given], options.seeds) for kind in ("fp32", "bf16")
    )
    if losses(full[0]) == losses(half[0]):
        sys.exit(f"{preset} learns the same in bf16, bit for bit, so it is no test. Use a wider network.")
    chance = ["agent=random", f"env.id={config(full[0])['env']['id']}", "steps=1", "compile=false"]
    floor = scores(sweep(folder / "random", chance, 1))[0]
    changes = scores(half) - scores(full)
    bound, least = lower_bound(changes), -ALLOWED * (REFERENCE[preset][0] - floor)
    figures = (
        floor,
        REFERENCE[preset][0],
        scores(full).mean(),
        scores(half).mean(),
        changes.mean(),
        bound,
        least,
    )
    cells = [f"`{preset}`", *(f"{figure:.1f}" for figure in figures), "yes" if bound >= least else "no"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return bound >= least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="more rlx overrides")
    options = parser.parse_args()
    known = [preset for preset, (reference, _) in REFERENCE.items() if not isinstance(reference, str)]
    if options.seeds < 2 or not set(options.presets) <= set(known):
        parser.error(f"it takes at least 2 seeds, and presets with a reference return: {', '.join(known)}")
    print("| Preset | Random | Reference | fp32 | bf16 | Change | Lower bound | Allowed | Passes |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        missed = [preset for preset in options.presets if not passes(preset, folder / preset, options)]
    sys.exit(f"bf16 may not be the default: it misses on {', '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
