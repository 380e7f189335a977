import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import gymnasium as gym
import mlflow
import numpy as np
import onnxruntime
import pytest
from helpers import ROOT

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def install(source, tmp_path):
    """Install a copy of the checkout into a new venv that borrows this one's libraries. Gives its `rlx`."""
    copy, place = tmp_path / "copy", tmp_path / "venv"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", copy)
        [target] = copy.glob("dist/*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@t.example", "commit", "-m", "."],
        ):
            run("git", *step, cwd=copy)
        target = f"git+{copy.as_uri()}"
    venv.create(place)
    (next(place.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        "\n".join(path for path in sys.path if path.endswith("site-packages"))
    )
    python = place / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target)
    shutil.rmtree(copy)
    assert run(python, "-c", "import rlx.plugins; print(rlx.plugins.__file__)").startswith(str(place))
    return place / "bin" / "rlx"


@pytest.mark.parametrize(("source", "agent", "score"), [("wheel", "mine", 475), ("git", "ppo", 495)])
def test_an_installed_rlx_solves_cartpole_in_an_empty_folder(source, agent, score, tmp_path):
    rlx, empty = install(source, tmp_path), tmp_path / "empty"
    empty.mkdir()
    there = {"cwd": empty, "env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}}
    if agent == "mine":
        run(rlx, "new", "agent", "mine", **there)
    run(rlx, "train", *["agent=mine"] * (agent == "mine"), **there)
    [folder] = Path(empty, "outputs/CartPole-v1", agent).iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["compiled"] is True
    assert summary["eval_return_mean"] >= score
    record = mlflow.MlflowClient(f"sqlite:///{empty}/outputs/mlflow.db").get_run(summary["mlflow_run_id"])
    assert record.info.status == "FINISHED"

    policy, env, returns = onnxruntime.InferenceSession(folder / "policy.onnx"), gym.make("CartPole-v1"), []
    for episode in range(summary["eval_episodes"]):
        (obs, _), over = env.reset(seed=summary["eval_seed"] + episode), False
        returns.append(0)
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy.run(["action"], {"obs": obs[None]})[0][0])
            returns[-1] += reward
            over = terminated or truncated
    assert np.mean(returns) == summary["eval_return_mean"]
