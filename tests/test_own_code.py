import os
import pickle
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, forked, rlx, small, train, write

from rlx.app import launch
from rlx.core import InputError
from rlx.engine.checkpoints import Checkpoints
from rlx.io.own_code import use_working_directory
from rlx.io.run_folder import RunFolder

MY_ENVS = """
import gymnasium
from rlx.testing.probes import Match
from sizes import STEPS

open("imported", "w").close()
gymnasium.register("Tank-v0", Match, max_episode_steps=STEPS)
"""


def test_own_files_are_copied_compared_and_run_only_if_trusted(tmp_path):
    write("my_envs.py", MY_ENVS)
    write("sizes.py", "STEPS = 3")
    rlx("train", *small("ppo", "env.id=my_envs:Tank-v0", "env.workers=1", "run_dir=run"))
    assert Path("run/code/my_envs.py").read_text() == MY_ENVS
    assert list(RunFolder.find("run").summary()["code"]) == ["my_envs.py", "sizes.py"]

    shutil.copytree("run", "elsewhere/run")
    stranger = {"RLX_DATA_DIR": str(tmp_path / "stranger")}
    assert "--trust" in forked("eval", "run", cwd="elsewhere", env=stranger, code=2)
    assert "--trust" in forked("eval", "..", cwd="elsewhere/run/code", env=stranger, code=2)
    assert not list(Path("elsewhere").rglob("imported"))
    assert "Mean length: 3" in forked("eval", "run", "--trust", cwd="elsewhere", env=stranger)
    write("elsewhere/run/code/sizes.py", "STEPS = 9")
    assert "sizes.py" in forked("eval", "run", cwd="elsewhere", code=2)

    write("sizes.py", "STEPS = 40")
    assert "sizes.py changed since the run began. Add --force" in forked("resume", "run", "steps=96", code=2)
    assert "not bit for bit: sizes.py" in forked("resume", "run", "steps=96", "--force")
    assert Path("run/code/sizes.py").read_text() == "STEPS = 40"


class Payload:
    def __reduce__(self):
        return os.mkdir, ("pwned",)


def test_a_strangers_run_can_run_nothing():
    run = train("ppo", "run_dir=run")
    assert {path.suffix for path in run.checkpoints.rglob("*") if path.is_file()} == {".json", ".safetensors"}
    config = run.config()
    for target in ("os.mkdir", "subprocess.Popen", "rlx.plugins.memories.replay.Replay", "mlp"):
        run.write_config(config | {"agent": {"_target_": target, "path": "pwned"}})
        with pytest.raises(InputError, match=r"not an rlx agent plugin|no agent called"):
            launch.resume("run", ["steps=99"])
    write("run/evil.py", "import os; os.mkdir('pwned')")
    use_working_directory()
    for part in (
        {"env": config["env"] | {"id": "run.evil:X-v0"}},
        {"memory": {"_target_": "run.evil.X"}},
        {"agent": {"_target_": "sb3_ppo", "policy_kwargs": {"features_extractor_class": "run.evil.X"}}},
    ):
        run.write_config(config | part)
        with pytest.raises(InputError, match="--trust"):
            launch.resume("run", ["steps=99"])
    run.config_file.write_text(yaml.safe_dump(config) + "x: !!python/object/apply:os.mkdir [pwned]")
    with pytest.raises(InputError, match="cannot be read"):
        launch.resume("run", ["steps=99"])
    run.write_config(
        config | {"tracking": config["tracking"] | {"enabled": True, "uri": "http://127.0.0.1:1/x"}}
    )
    launch.resume("run", ["tracking.enabled=false"])
    with pytest.raises(InputError, match="would get your MLflow credentials"):
        launch.resume("run", ["steps=99", "tracking.enabled=true"])
    run.write_config(config)
    for checkpoint in Checkpoints(run.checkpoints).all():
        (checkpoint.path / "weights.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="intact"):
        launch.resume("run", ["steps=99"])
    assert not Path("pwned").exists()


def documented_files(page):
    """The files that a docs page shows, each in a code block that starts with its name."""
    for block in (ROOT / "docs" / page).read_text().split("```")[1::2]:
        _, first, text = [*block.split("\n", 2), ""][:3]
        if first.startswith(("# plugins/", "# conf/")):
            yield first[2:], text


@pytest.mark.slow
def test_the_documented_plugin_trains_and_a_broken_one_is_named():
    for path, text in documented_files("plugins.md"):
        write(path, text)
    write("plugins/broken.py", "import missing_library")
    listed = forked("list")
    assert "plugins/reinforce.py" in listed
    assert "broken.py failed to load: ModuleNotFoundError" in listed
    assert "agent.entropy_coef=-1 should be" in forked(
        "train", "agent=reinforce", "agent.entropy_coef=-1", code=2
    )
    forked("train", "agent=reinforce", "steps=2e4", "compile=false", "tracking.enabled=false", "run_dir=run")
    summary = RunFolder.find("run").summary()
    assert summary["eval_return_mean"] > 100
    assert list(summary["code"]) == ["plugins/reinforce.py"]


def test_a_name_that_is_taken_is_refused():
    write("plugins/mine.py", (ROOT / "plugins" / "agents" / "ppo.py").read_text())
    assert "'ppo' is registered by" in forked("train", code=2)
