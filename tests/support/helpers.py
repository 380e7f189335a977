import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

from rlx.app import launch
from rlx.app.compose import compose
from rlx.io.tracking import database_uri
from rlx.testing.forking import run_forked

ROOT = Path(__file__).parents[2]
PROBES = "rlx.testing.probes"
SMALL = (
    "compile=false",
    "tracking.enabled=false",
    "network.hidden=[16]",
    "agent.batch_size=16",
    "eval.episodes=2",
)
AGENTS = {
    "ppo": ("agent=ppo", "agent.rollout_steps=16", "agent.epochs=2"),
    "dqn": ("agent=dqn", "agent.rollout_steps=16", "agent.updates=2", "agent.warmup=16"),
    "sac": ("agent=sac", "agent.rollout_steps=16", "agent.updates=2", "agent.warmup=16"),
}


def small(agent="ppo", *overrides):
    """The overrides of a run that takes a moment."""
    return [*AGENTS[agent], *SMALL, "steps=64", "eval.every=32", *overrides]


def train(agent="ppo", *overrides):
    return launch.train(compose(small(agent, *overrides)))


def command(*arguments):
    return [sys.executable, "-P", "-m", "rlx", *map(str, arguments)]


def rlx(*arguments, code=0, env=None, cwd=None):
    """Run the real command, and give all that it printed."""
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd
    )
    output = done.stdout + done.stderr
    assert done.returncode == code, output
    assert "Traceback" not in output
    return output


def forked(*arguments, code=0, env=None, cwd="."):
    """As `rlx`, in a process that has already imported torch and the built-in plugins."""
    with contextlib.chdir(cwd):
        found, output = run_forked(list(map(str, arguments)), env or {})
    assert found == code, output
    assert "Traceback" not in output
    return output


def rounds(trainer, count):
    for _ in range(count):
        trainer.round(lambda: False)


def onnx_actions(path, **inputs):
    runtime = onnxruntime.InferenceSession(path)
    outputs = runtime.run(None, {name: np.asarray(values) for name, values in inputs.items()})
    return {output.name: values for output, values in zip(runtime.get_outputs(), outputs, strict=True)}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, newline="")


def summaries(sweep):
    return {
        path.parent: json.loads(path.read_text()) for path in sorted(Path(sweep).glob("runs/*/summary.json"))
    }


def processes_here():
    """Other processes whose working directory is this test's."""
    here = (process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(Path.cwd()))
    return [process for process in here if process.pid != os.getpid()]


def client(outputs="outputs"):
    import mlflow

    return mlflow.MlflowClient(database_uri(Path(outputs)))


def all_runs(store):
    return store.search_runs([experiment.experiment_id for experiment in store.search_experiments()])
