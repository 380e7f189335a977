"""Measure actors on a local Ray.

python benchmarks/cluster.py scaling    8 actors against 1, on an env that waits 5 ms a step
python benchmarks/cluster.py rllib      IMPALA against RLlib's: trained steps/s, and the time to 475
python benchmarks/cluster.py sizing     the bytes and seconds of a chunk, which bound a learner's actors

RLlib pins another Gymnasium. Install `ray[rllib]` and rlx in a venv of their own, and give its Python as
--rllib-python. Each measurement has a process and a Ray to itself, which rlx starts, on loopback.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from rlx.core import cluster

SOLVED = 475
"""The mean return of the last 100 training episodes. RLlib's own mean is over fewer, which favours it."""
ACTORS, COPIES, FRAGMENT, HIDDEN = 2, 5, 50, [64, 64]
LR, GAMMA, VALUE_COEF, GRAD_CLIP = 2e-3, 0.98, 0.5, 40.0
WAITING = "env.id=waiting_env:Waiting-v0"
SIZED = {
    "IMPALA, CartPole": ["experiment=impala_cartpole"],
    "Ape-X, CartPole": ["experiment=apex_cartpole"],
    "IMPALA, 5 ms a step": ["experiment=impala_cartpole", WAITING],
    "IMPALA, Pong": ["agent=impala", "env=atari", "network=cnn", "env.num_envs=4"],
}


@contextlib.contextmanager
def on_ray(*overrides: str, compiled: bool = True) -> Iterator[Any]:
    """A trainer whose actors are ready."""
    from rlx.engine.accelerate import accelerate
    from rlx.testing.contract import built

    with built(*overrides, "source=ray", "steps=1e8") as trainer:
        accelerate(trainer.steps, compiled, lambda text: None)
        trainer.collector.launch(lambda: False)
        yield trainer


def train_for(trainer: Any, seconds: float) -> float:
    """Gives the steps trained on in each second of the clock."""
    began, first = time.perf_counter(), trainer.at.step
    while time.perf_counter() - began < seconds:
        trainer.round(lambda: False)
    return (trainer.at.step - first) / (time.perf_counter() - began)


def measure_scaling(actors: int, asynchronous: bool) -> dict[str, float]:
    sizes = f"source.actors={actors}", f"source.asynchronous={asynchronous}"
    with on_ray("agent=impala", WAITING, *sizes, compiled=False) as trainer:
        train_for(trainer, 1)
        return {"speed": train_for(trainer, 5)}


def measure_sizing(name: str) -> dict[str, float]:
    """With one actor, a round is a chunk, and the learner pays each round's fixed cost for every chunk."""
    with on_ray(*SIZED[name], "source.actors=1", "source.asynchronous=false", "threads=1") as trainer:
        fleet = trainer.collector
        train_for(trainer, 2)
        fleet.drain_metrics()
        first, used = trainer.at.step, time.process_time()
        speed = train_for(trainer, 5)
        rows, used = trainer.learner.rows, time.process_time() - used
        return {
            "steps": rows,
            "chunk": sum(values.nbytes for values in fleet.chunk.values()),
            "weights": sum(each.nbytes for each in trainer.agent.policy.state_dict().values()),
            "actor": rows / speed * (1 - fleet.drain_metrics()["time/actor_idle"]),
            "learner": used * rows / (trainer.at.step - first),
        }


def race(advance: Callable[[], tuple[int, float]], launched: float, limit: float) -> dict[str, float]:
    """`advance` trains a little, and gives the steps trained on so far and the recent mean return."""
    began, steps, score = time.perf_counter(), 0, 0.0
    while not score >= SOLVED and time.perf_counter() - began < limit:
        steps, score = advance()
    seconds = time.perf_counter() - began
    solved = seconds if score >= SOLVED else math.inf
    return {"speed": steps / seconds, "steps": steps, "solved": solved, "start": began - launched}


def measure_rlx(seed: int, limit: float) -> dict[str, float]:
    launched = time.perf_counter()
    settings = [
        *("agent=impala", "env.id=CartPole-v1", f"seed={seed}", "threads=1", f"source.actors={ACTORS}"),
        *(f"env.num_envs={COPIES}", f"agent.rollout_steps={FRAGMENT}", f"network.hidden={HIDDEN}"),
        *("network.init=uniform", "agent.share_network=false", f"agent.lr={LR}", "agent.adam_eps=1e-8"),
        # RLlib halves the squared error.
        *(f"agent.value_coef={VALUE_COEF / 2}", "agent.entropy_coef=0", f"agent.max_grad_norm={GRAD_CLIP}"),
        *("agent.normalize_obs=false", "agent.normalize_reward=false", f"agent.gamma={GAMMA}"),
    ]
    with on_ray(*settings) as trainer:

        def advance() -> tuple[int, float]:
            train_for(trainer, 0.25)
            recent = trainer.collector.episodes.recent
            return trainer.at.step, statistics.fmean(recent) if recent else 0

        return race(advance, launched, limit)


def measure_rllib(seed: int, limit: float, learners: int) -> dict[str, float]:
    launched = time.perf_counter()
    # RLlib leaves a folder of results in the home folder.
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, HOME=home),
        cluster.connected(None),
    ):
        from ray.rllib.algorithms.impala import IMPALAConfig
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

        model = DefaultModelConfig(fcnet_hiddens=HIDDEN, fcnet_activation="tanh", vf_share_layers=False)
        algorithm = (
            IMPALAConfig()
            .environment("CartPole-v1")
            .env_runners(
                num_env_runners=ACTORS, num_envs_per_env_runner=COPIES, rollout_fragment_length=FRAGMENT
            )
            .learners(num_learners=learners)
            .training(train_batch_size_per_learner=ACTORS * COPIES * FRAGMENT, lr=LR, grad_clip=GRAD_CLIP)
            .training(vf_loss_coeff=VALUE_COEF, entropy_coeff=0.0, gamma=GAMMA)
            .rl_module(model_config=model)
            .reporting(min_time_s_per_iteration=1)
            .debugging(seed=seed)
            .build_algo()
        )
        trained = 0

        def advance() -> tuple[int, float]:
            nonlocal trained
            result = algorithm.train()
            learned = result.get("learners", {}).get("__all_modules__", {})
            trained = max(trained, int(learned.get("num_env_steps_trained_lifetime", 0)))
            return trained, result.get("env_runners", {}).get("episode_return_mean", 0)

        found = race(advance, launched, limit)
        algorithm.stop()
        return found


def measured(function: Callable[..., Any], *arguments: Any, python: str = sys.executable) -> dict[str, float]:
    command = [python, __file__, "--one", json.dumps([function.__name__, *arguments])]
    done = subprocess.run(command, capture_output=True, text=True)
    results = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    if not results:
        sys.exit(done.stdout + done.stderr)
    return json.loads(results[-1])


def scaling(options: argparse.Namespace) -> bool:
    print("| Collection | 1 actor | 8 actors | Ratio |\n|---|---|---|---|")
    ratios = []
    for name, asynchronous in (("asynchronous", True), ("synchronous", False)):
        one, eight = (measured(measure_scaling, actors, asynchronous)["speed"] for actors in (1, 8))
        ratios.append(eight / one)
        print(f"| {name} | {one:,.0f} steps/s | {eight:,.0f} steps/s | {eight / one:.2f} |", flush=True)
    return min(ratios) >= 6.5


def rllib(options: argparse.Namespace) -> bool:
    print("| Side | Seed | Trained steps/s | Steps | Seconds to 475 | Start-up |\n|---|---|---|---|---|---|")
    sides: dict[str, list[dict[str, float]]] = {"rlx": [], "RLlib": []}
    for seed in options.seeds:
        sides["rlx"].append(measured(measure_rlx, seed, options.limit))
        theirs = measure_rllib, seed, options.limit, options.rllib_learners
        sides["RLlib"].append(measured(*theirs, python=options.rllib_python))
        for side, (*_, run) in sides.items():
            solved = f"{run['solved']:.1f}" if run["solved"] < math.inf else f"over {options.limit:g}"
            cells = side, seed, f"{run['speed']:,.0f}", f"{run['steps']:,}", solved, f"{run['start']:.1f} s"
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    speed, solved = (
        [statistics.median(run[key] for run in runs) for runs in sides.values()]
        for key in ("speed", "solved")
    )
    print(
        f"Medians: {speed[0] / speed[1]:.1f}x the speed; 475 in {solved[0]:.1f} s against {solved[1]:.1f} s."
    )
    return speed[0] >= 2 * speed[1] and solved[0] < solved[1]


def sizing(options: argparse.Namespace) -> bool:
    print("| Run | Steps | Chunk | Weights | Actor | Learner | Actors | Traffic |\n" + "|---" * 8 + "|")
    for name in SIZED:
        found = measured(measure_sizing, name)
        sizes = (f"{found[key] / 1e3:,.0f} kB" for key in ("chunk", "weights"))
        times = (f"{found[key] * 1e3:,.1f} ms" for key in ("actor", "learner"))
        traffic = (found["chunk"] + found["weights"]) / found["learner"] / 1e6
        cells = name, found["steps"], *sizes, *times, f"{found['actor'] / found['learner']:,.1f}"
        print("|", " | ".join(map(str, cells)), f"| {traffic:,.0f} MB/s |", flush=True)
    return True


def main() -> None:
    parts = {part.__name__: part for part in (scaling, rllib, sizing)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, all three")
    parser.add_argument("--rllib-python", default=sys.executable)
    parser.add_argument("--rllib-learners", type=int, default=0, help="0 learns in RLlib's main process")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--limit", type=float, default=180, help="the most seconds for one race to 475")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        name, *arguments = json.loads(options.one)
        print(json.dumps(globals()[name](*arguments)), flush=True)
        return
    missed = [name for name, part in parts.items() if options.part in (None, name) and not part(options)]
    sys.exit(f"Under the target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
