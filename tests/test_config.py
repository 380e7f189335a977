import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

from rlx.app import config_files, peek
from rlx.app.compose import compose
from rlx.app.overrides import for_fit, parse
from rlx.app.plan import check
from rlx.core import InputError, registry


def config(*overrides, **options):
    return check(compose(overrides, **options).config).as_dict()


@pytest.mark.parametrize(
    ("overrides", "preset"),
    [
        ([], True),
        (["seed=1", "agent.clip=0.1", "env.num_envs=2", "network=mlp"], True),
        (["experiment=ppo_cartpole", "env.id=Acrobot-v1"], True),
        (["+experiment=ppo_cartpole"], True),
        (["agent=ppo"], False),
        (["env.id=Acrobot-v1"], False),
        (["env=gymnasium"], False),
    ],
)
def test_the_default_preset_applies_only_when_nothing_else_is_chosen(overrides, preset):
    assert config(*overrides)["agent"]["gamma"] == (0.98 if preset else 0.99)


def test_an_agent_brings_its_memory_and_network_unless_they_are_given():
    found = config("agent=sac")
    assert (found["memory"]["_target_"], found["network"]["hidden"]) == ("replay", [256, 256])
    assert config("agent=ppo")["network"]["hidden"] == [64, 64]
    assert config("experiment=dqn_cartpole", "network=mlp")["network"]["_target_"] == "mlp"


def test_values_as_people_type_them():
    found = config(
        *("steps=1e6", "agent.lr=1", "env.kwargs.g=9.8", "agent.schedules.lr=null", "~agent.schedules.clip"),
        *("name=007", "run_dir=my runs/a,b=é (1)", "tracking.tags.note=it's, ok", "agent.adam_beta1=0.5"),
    )
    assert (found["steps"], found["name"], found["run_dir"]) == (1_000_000, "007", "my runs/a,b=é (1)")
    assert found["agent"]["schedules"] == {"lr": None}
    assert (found["env"]["kwargs"], found["tracking"]["tags"]) == ({"g": 9.8}, {"note": "it's, ok"})
    assert config("episodes=50")["steps"] is None


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("~/données/a=1 (copy).csv", ["~/données/a=1 (copy).csv"]),
        ("my logs/a, b.csv", ["my logs/a, b.csv"]),
        ("[öffnung, 2, it's]", [["öffnung", 2, "it's"]]),
        ("é/1,é/2,3", ["é/1", "é/2", 3]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ("range(2)", [0, 1]),
        ("'a,b'", ["a,b"]),
        (r"a\,b", ["a,b"]),
        ("x" * 300, ["x" * 300]),
    ],
    ids=range(9),
)
def test_any_key_takes_a_path_or_a_name_without_inner_quotes(typed, values):
    write("my logs/a, b.csv", "")
    [parsed] = parse([f"env.kwargs.file={typed}"], sweeping=True)
    lines = parsed.sweep_string_iterator() if parsed.is_sweep_override() else [typed]
    assert [parse([f"env.kwargs.file={line}"])[0].value() for line in lines] == values
    assert for_fit("g.yaml", ["a.csv", f"name={typed}"])[-1] == f"name={typed}"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("agent.lrr=1", "no setting 'agent.lrr'. Did you mean 'agent.lr'"),
        ("stpes=5", "Did you mean 'steps'"),
        ("agnet=dqn", "Did you mean 'agent'"),
        ("eval.episode=5", "Did you mean 'eval.episodes'"),
        ("stop.retrun=5", "Did you mean 'stop.return'"),
        ("agent.schedules.lr.too=5", "Did you mean 'agent.schedules.lr.to'"),
        ("agent.schedules.clpi.to=0", "Did you mean 'clip'"),
        ("agent.schedules.clip.to=-5", "schedules.clip.to"),
        ("agent=pop", "no agent called 'pop'. Did you mean 'ppo'"),
        ("agent=SAC", "Did you mean 'sac'"),
        ("experiment=sac_pendulm", "Did you mean 'sac_pendulum'"),
        ("network._target_=mpl", "Did you mean 'mlp'"),
        ("steps=1.5", "steps=1.5 should be a valid integer"),
        ("steps=true", "should be a number"),
        ("steps=0", "greater than or equal to 1"),
        ("steps=null", "needs a budget"),
        ("agent.gamma=1.1", "agent.gamma=1.1 should be less than or equal to 1"),
        ("agent.lr=nan", "finite"),
        ("agent.lr=fast", "agent.lr='fast' should be a valid number"),
        ("env.num_envs=1e9", "less than or equal to 65536"),
        ("network.hidden=[64,0]", "network.hidden.1=0"),
        ("compile=maybe", "should be 'auto' or a valid boolean"),
        ("device=gpu", "auto, cpu, cuda or cuda:N"),
        ("~agent.lr", "'agent.lr' is missing"),
        ("name=${nope}", "nope"),
        ("seed", "key=value"),
        ("agent.lr=(", "cannot be read"),
        ("env.kwargs.shape=(3,4)", "cannot be read"),
        ("env.kwargs.file=é,ü", "has several values"),
        ("env.kwargs={größe:1}", "only in an experiment file"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(InputError) as raised:
        config(override)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "mistake", ["agent.clip=-1", "agent=pop", "network.activation=x", "env.id=CartPoel-v1"]
)
def test_a_mistake_is_reported_before_torch_is_imported(mistake):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rlx", "train", mistake], capture_output=True
    )
    assert done.returncode == 2
    assert b" hydra\n" in done.stderr
    assert b" torch\n" not in done.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("kind", ["agent", "network"])
def test_peeking_finds_each_plugins_real_settings(kind):
    for name, (cls, origin) in registry.available(kind).items():
        if origin == "rlx":
            assert list(peek.config_class(name).__dataclass_fields__) == list(cls.Config.__dataclass_fields__)


@pytest.mark.parametrize("group", [*registry.EVERY_KIND, "experiment"])
def test_every_built_in_file_is_valid(group):
    config_files.use(None)
    names = config_files.options(group)
    assert names
    for name in names:
        graph = "env.model=m", "env.control=c", "env.reward=r"
        files = {"graph": graph, "ppo_graph": graph, "logs": ("env.graph=g", "env.data=d")}.get(name, ())
        stored = config(f"{group}={name}", "dataset=unread", *files)
        assert check(stored).as_dict() == stored


EXPERIMENT = "# @package _global_\ndefaults:\n  - override /agent: dqn\nsteps: 5e3\nagent:\n  lr: 1e-2\n"


SAVED_AS = {
    "as it is": (".yaml", lambda text: text),
    "another suffix": (".YML", lambda text: text),
    "by Notepad": (".yaml", lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip()),
    "below comments": (".yml", lambda text: f"---\n# Café\n# @author A B\n{text}"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_editors_save_them(form):
    suffix, saved = SAVED_AS[form]
    write(
        f"conf/agent/mine{suffix}", saved("# @package _global_\ndefaults: [dqn, _self_]\nagent: {tau: 0.5}\n")
    )
    write(f"conf/experiment/é{suffix}", saved(EXPERIMENT.replace("dqn", "mine").partition("\n")[2]))
    write(f"conf/config{suffix}", saved("seed: 7\n"))
    found = config("experiment=é")
    assert (found["agent"]["tau"], found["agent"]["lr"], found["steps"], found["seed"]) == (
        0.5,
        0.01,
        5000,
        7,
    )


def test_an_experiment_file_anywhere():
    write("my files/Mine, é.YAML", EXPERIMENT)
    assert config("experiment=my files/Mine, é.YAML")["steps"] == 5000


def test_an_experiment_that_is_absent_or_there_twice_is_named():
    with pytest.raises(InputError, match=r"There is no file some/where\.yaml"):
        config("experiment=some/where.yaml")
    write("conf/experiment/mine.yaml", "seed: 1")
    assert config("experiment=mine.yaml")["seed"] == 1
    write("conf/experiment/mine.yml", "seed: 2")
    with pytest.raises(InputError, match=r"mine\.yaml and mine\.yml"):
        config("experiment=mine")


def test_own_folders_come_before_the_built_in_one():
    write("conf/memory/replay.yaml", "_target_: replay\ncapacity: 111")
    write("other/memory/replay.yaml", "_target_: replay\ncapacity: 222")
    write("other/main.yaml", "defaults: [config, _self_]\nseed: 9")
    assert config("agent=dqn")["memory"]["capacity"] == 111
    assert config("agent=dqn", config_dir="other")["memory"]["capacity"] == 222
    assert config(config_dir="other", config_name="main")["seed"] == 9


def test_an_own_config_yaml_adds_to_the_built_in_one():
    write("conf/config.yaml", "# steps: 777\n")
    assert config()["agent"]["gamma"] == 0.98
    write("conf/config.yaml", "steps: 777\n")
    assert (config()["steps"], config()["agent"]["gamma"]) == (777, 0.98)
    assert config("experiment=sac_pendulum")["steps"] == 20_000
    write("conf/config.yaml", "defaults:\n  - agent: sac\n  - _self_\nenv:\n  id: Pendulum-v1\n")
    assert (config()["agent"]["_target_"], config()["agent"]["gamma"]) == ("sac", 0.99)


def test_each_point_of_a_schedule_is_checked():
    assert config("agent.schedules.gamma.points=[[0.5,0.9]]")["agent"]["schedules"]["gamma"]["to"] is None
    with pytest.raises(InputError, match=r"agent\.schedules\.gamma\.points=2\.0 should be"):
        config("agent.schedules.gamma.points=[[0.5,2],[1,0.9]]")
