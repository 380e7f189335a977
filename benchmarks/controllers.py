"""From each example's logs to a controller with default settings, judged in the true process.

python benchmarks/controllers.py [EXAMPLE...] [--seeds 3] [--folder DIR] [--fit KEY=VALUE...]

Each seed has logs of its own. The exported file is played with ONNX Runtime alone, on 100 seeded episodes.
The reference agent is trained in the true process. Runs that are finished in `--folder` are not repeated.
"""

import argparse
import importlib.util
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import onnxruntime

EXAMPLES = Path(__file__).parents[1] / "examples"
SEEDS = range(1_000_000, 1_000_100)
TRUE_PPO = [
    *("agent=ppo", "env.id=process:True-v0", "env.kwargs.history=true", "env.num_envs=16", "steps=500000"),
    *(
        "agent.rollout_steps=128",
        "agent.batch_size=256",
        "agent.lr=2e-3",
        "agent.gamma=0.95",
        "agent.gae_lambda=0.9",
    ),
    *("agent.log_std=-0.5", "agent.schedules.lr.to=0", "eval.episodes=30", "eval.final_episodes=100"),
]
# The control node, the logs' suffix, and how the reference agent is trained.
TASKS = {
    "pendulum": ("action", "npz", ["experiment=sac_pendulum"]),
    "thermal": ("heater", "csv", TRUE_PPO),
    "dosing": ("pump", "parquet", TRUE_PPO),
    "tanks": ("[pump,valve]", "h5", TRUE_PPO),
    "mill": ("[feed,speed]", "csv", TRUE_PPO),
}


def rlx(folder: Path, run: str, *arguments: str) -> dict:
    """The summary of a run, with the `seconds` that its command took."""
    timing = folder / f"{run}.seconds"
    if not timing.exists():
        shutil.rmtree(folder / run, ignore_errors=True)
        started, quiet = time.perf_counter(), [f"run_dir={run}", "tracking.enabled=false", "log_level=error"]
        subprocess.run([sys.executable, "-m", "rlx", *arguments, *quiet], cwd=folder, check=True)
        timing.write_text(str(time.perf_counter() - started))
    return json.loads((folder / run / "summary.json").read_text()) | {"seconds": float(timing.read_text())}


def true_process(folder: Path) -> ModuleType:
    gym.registry.pop("True-v0", None)
    spec = importlib.util.spec_from_file_location("process", folder / "process.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def rewards(start: Callable[[], Callable[[dict], dict]]) -> np.ndarray:
    """`[episode, step]` in the true process, under the controller that `start` makes for each episode."""
    env, found = gym.make("True-v0", disable_env_checker=True), []
    for seed in SEEDS:
        (obs, _), act, over = env.reset(seed=seed), start(), False
        found.append([])
        while not over:
            obs, reward, _, over, _ = env.step(act(obs))
            found[-1].append(reward)
    return np.array(found)


def exported(path: Path) -> Callable[[], Callable[[dict], dict]]:
    runtime, space = onnxruntime.InferenceSession(path), gym.make("True-v0").action_space
    names, widths = (
        [each.name for each in runtime.get_outputs()],
        {e.name: e.shape[1] for e in runtime.get_inputs()},
    )

    def start() -> Callable[[dict], dict]:
        state = {
            name: np.zeros((1, width), np.float32)
            for name, width in widths.items()
            if name.startswith("state.")
        }

        def act(obs: dict) -> dict:
            given = {name: obs[name][None] for name in widths.keys() - state.keys()}
            outputs = dict(zip(names, runtime.run(names, given | state), strict=True))
            state.update({name: outputs[f"next_{name}"] for name in state})
            return {
                name: outputs[name][0].reshape(part.shape).astype(part.dtype) for name, part in space.items()
            }

        return act

    return start


def judge(name: str, root: Path, seeds: int, fit_overrides: list[str]) -> None:
    folder, (control, suffix, reference) = root / name, TASKS[name]
    shutil.copytree(EXAMPLES / name, folder, dirs_exist_ok=True)
    process, rng = true_process(folder), np.random.default_rng(0)
    logging = rewards(lambda: lambda obs: process.logging_controller(obs, rng)).sum(1).mean()
    best, closed = rlx(folder, "reference", "train", *reference)["eval_return_mean"], []
    for seed in range(seeds):
        logs, tag = folder / f"logs{seed}.{suffix}", "-".join([str(seed), *fit_overrides])
        if not logs.exists():
            subprocess.run(
                [sys.executable, "-c", f"import process; process.main('{logs.name}', {seed})"],
                cwd=folder,
                check=True,
                stdout=sys.stderr,
            )
        fit = rlx(folder, f"fit{tag}", "fit", "graph.yaml", logs.name, f"seed={seed}", *fit_overrides)
        settings = f"env.model=fit{tag}", f"env.control={control}", "env.reward=reward.py", f"seed={seed}"
        run = rlx(folder, f"controller{tag}", "train", "env=graph", *settings)
        earned, forecast = rewards(exported(folder / f"controller{tag}" / "policy.onnx")), run["forecast"]
        true, (low, high) = earned.sum(1).mean(), forecast["interval"]
        within = earned[:, : forecast["horizon"]].sum(1).mean()
        closed.append((true - logging) / (best - logging))
        cells = [
            *(
                name,
                seed,
                f"{logging:.1f}",
                f"{best:.1f}",
                f"{true:.1f}",
                f"{closed[-1]:.0%}",
                f"{low:.1f} to {high:.1f}",
            ),
            *("yes" if each else "no" for each in (low <= within <= high, high - low < true - logging)),
            f"{fit['seconds']:.0f} + {run['seconds']:.0f}",
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print(f"{name}: the median closes {statistics.median(closed):.0%} of the gap", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    parser.add_argument(
        "--fit", nargs="*", default=[], help="overrides for the fit, such as agent=adversarial"
    )
    arguments = parser.parse_args()
    columns = (
        "Example, Seed, Logs, Reference, Controller, Gap closed, Interval, Holds it, Under the gain, Seconds"
    )
    print("|", columns.replace(",", " |"), "|\n" + "|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.examples:
            judge(name, (arguments.folder or Path(temporary)).absolute(), arguments.seeds, arguments.fit)


if __name__ == "__main__":
    main()
