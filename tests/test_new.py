import math
import runpy
import sys
from pathlib import Path

import pytest
from helpers import rlx, rounds, small, summaries, write
from in_process import cli, own_plugins  # noqa: F401

from rlx.core import registry
from rlx.io.own_code import use_working_directory
from rlx.io.run_folder import RunFolder
from rlx.testing.contract import built

pytestmark = pytest.mark.usefixtures("own_plugins")


@pytest.mark.parametrize("kind", registry.EVERY_KIND)
def test_a_new_plugin_passes_the_test_that_comes_with_it(kind, tmp_path):
    assert f"{kind}=my_own\n  pytest tests/test_my_own.py" in cli("new", kind, "my_own")
    contract = runpy.run_path("tests/test_my_own.py")["TestMyOwn"]()
    contract.compiled = False
    if kind == "env":
        contract.test_what_it_gives_fits_its_spaces()
        contract.test_the_seeds_decide_its_episodes()
        contract.test_another_instance_goes_on_from_its_state()
    if kind in ("env", "callback"):
        contract.test_a_run_with_it_resumes_bit_for_bit(tmp_path)
    else:
        contract.test_it_learns_and_its_onnx_scores_the_same(tmp_path)
    assert "plugins/my_own.py" in cli("list", kind)


def test_a_new_agent_learns_under_the_envs_mask():
    cli("new", "agent", "my_own")
    use_working_directory()
    with built(*small("ppo", "agent=my_own", "env.id=task_envs:Panel-v0")) as trainer:
        rounds(trainer, 1)
        # The mask leaves no choice but that of two bits.
        assert trainer.learner.drain_metrics()["loss/entropy"] == pytest.approx(2 * math.log(2), abs=0.01)


def test_a_bad_or_taken_name_writes_nothing():
    write("tests/test_kept.py", "mine")
    for kind, name, message in [
        ("agnet", "x", "Did you mean 'agent'"),
        ("agent", "../x", "small letters"),
        ("agent", "class", "meaning of its own"),
        ("agent", "off", "meaning of its own"),
        ("agent", "ppo", "is taken"),
        ("network", "small", "is taken"),
        ("env", "kept", "tests/test_kept.py already exists"),
    ]:
        assert message in cli("new", kind, name, code=2)
    assert [(str(path), path.read_text()) for path in Path().rglob("*.*")] == [("tests/test_kept.py", "mine")]


NETWORK = '''
from rlx.core import register
from rlx.plugins.networks.mlp import MLP

@register("theirs")
class Theirs(MLP):
    """From the docstring."""
'''


def test_an_installed_package_brings_plugins_and_configs_and_a_broken_one_is_named():
    write("site/own_package/__init__.py", "")
    write("site/own_package/nets.py", NETWORK)
    write("site/own_package/conf/network/theirs.yaml", "defaults: [mlp, _self_]\n_target_: theirs\n")
    write("site/own_package/conf/network/wide.yaml", "# From the comment.\ndefaults: [theirs]\n")
    write("site/own_package/conf/agent/ppo.yaml", "replaces: nothing\n")
    write("site/own_broken/__init__.py", "raise SystemExit('no licence')")
    write("site/their_rl-1.dist-info/METADATA", "Name: their-rl\nVersion: 1\n")
    points = "[rlx.plugins]\na = own_broken.plugins\nb = own_package.nets\n"
    write("site/their_rl-1.dist-info/entry_points.txt", points)
    write("conf/network/torn.yaml", "a: [")
    sys.path.append(str(Path("site").absolute()))
    for cached in (registry._installed, registry.config_folders):
        cached.cache_clear()

    listed = " ".join(cli("list", "network").split())
    assert "theirs their-rl From the docstring." in listed
    assert "wide their-rl From the comment." in listed
    assert "own_broken.plugins failed to load: SystemExit: no licence" in listed
    assert "torn.yaml, line 1" in listed
    cli("train", *small("ppo", "network=wide", "run_dir=run"))
    assert RunFolder(Path("run")).config()["network"]["_target_"] == "theirs"


def test_a_dotted_target_needs_no_registering_and_a_strangers_is_not_run():
    write("own_nets.py", NETWORK.replace('@register("theirs")', ""))
    cli("train", *small("ppo", "network=mlp", "network._target_=own_nets.Theirs", "run_dir=run"))
    run = RunFolder(Path("run"))
    assert "own_nets.py" in run.summary()["code"]
    cli("eval", "run")

    write("run/evil.py", "import os; os.mkdir('ran')")
    config = run.config()
    wrapped = config["env"] | {"wrappers": [{"run.evil.X": {}}]}
    for part in ({"callback": {"x": {"_target_": "run.evil.X"}}}, {"env": wrapped}):
        run.write_config(config | part)
        assert "--trust" in cli("resume", "run", "steps=99", code=2)
        cli("compare", "run")
    assert not Path("ran").exists()


@pytest.mark.slow
def test_own_plugins_are_found_in_a_sweeps_jobs():
    for kind in registry.EVERY_KIND:
        cli("new", kind, f"my_{kind}")
    chosen = [f"{kind}=my_{kind}" for kind in ("env", "network", "memory", "callback")]
    rlx(
        "sweep",
        *small(
            "dqn", *chosen, "sweep_dir=sweep", "callback.my_callback.stop_at=-9", "env.max_episode_steps=5"
        ),
    )
    found = summaries("sweep").values()
    assert [each["status"] for each in found] == ["finished"]
    for each in found:
        assert each["stopped_by"].startswith("my_callback")
        assert len(each["code"]) == 4
