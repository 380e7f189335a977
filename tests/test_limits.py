"""Broken files and absurd values get a message, quickly and without using up the memory."""

import resource
from pathlib import Path

import psutil
import pytest
from helpers import write
from in_process import cli

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
READERS = {
    "experiment": ("train", "experiment=ppo.yaml", "--cfg", "job"),
    "graph": ("describe", "ppo.yaml"),
    "zoo": ("import", "ppo.yaml", "env.id=CartPole-v1"),
}
FILES = {
    "empty": ("", "is empty"),
    "only comments": ("# @package _global_\n---\n", "is empty"),
    "tab": ("a:\n\tb: 1\n", "line 2: found character '\\t' that cannot start any token. Indent with spaces"),
    "no-break space": ("a:\n  b:\xa01\n", "line 2 has a no-break space"),
    "twice": ("a:\n  b: 1\n  c: 2\n  b: 3\n", "line 4: 'b' is given twice, here and in line 2"),
    "open bracket": ("a: [1,\nb: 2\nc: 3\n", "as early as line 1"),
    "list": ("- 1\n", "`key: value` lines"),
    "aliases": (ALIASES, "expands to more than"),
    "aliases of text": (f"a: &a {'x' * 9999}\nb: [{'*a, ' * 200}]\n", "expands to more than"),
    "aliases in a key": (f"? {{{', '.join(ALIASES.splitlines())}}}\n: 1\n", "a key must be a name"),
    "its own alias": ("a: &a [*a]\n", "32 levels"),
    "deep": ("a:\n" + "- " * 2000 + "1\n", "32 levels"),
    "large": ("#" * (2 << 20), "larger than 1 MB"),
}


@pytest.fixture
def refused():
    """Runs a command with 1 GB more than this process has now, and gives its refusal."""
    import rlx.app.training  # noqa: F401  (its libraries map more than that)

    before = resource.getrlimit(resource.RLIMIT_AS)

    def run(*arguments):
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, before[1]))
        try:
            message = cli(*arguments, code=2)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, before)
        assert not Path("outputs").exists()
        return message

    return run


@pytest.mark.parametrize("fault", FILES)
def test_every_reader_names_the_file_and_its_fault(refused, fault):
    text, message = FILES[fault]
    write("ppo.yaml", text)
    for arguments in READERS.values():
        said = refused(*arguments)
        assert "ppo.yaml" in said
        assert message in said


def test_utf_16_and_a_wrong_defaults_list_are_named(refused):
    Path("ppo.yaml").write_text("seed: 1", "utf-16")
    assert "Save it as UTF-8" in refused(*READERS["experiment"])
    write("conf/config.yaml", "defaults: 5")
    assert "`defaults` must be a list" in refused("train")


WIDE = "{type:dense,size:16384}"
VALUES = {
    "copies": ("env.num_envs=1e9", "65536"),
    "heavy copies": (
        "env.id=odd_envs:Heavy-v0 env.num_envs=65536",
        "each takes 50.",
    ),
    "rollout": ("env.num_envs=512 agent.rollout_steps=1e8", "Lower agent.rollout_steps"),
    "rollout's steps": ("env.num_envs=65536 agent.rollout_steps=1e9", "100000000"),
    "epochs": ("agent.epochs=1e12", "agent.epochs="),
    "updates": ("agent=sac agent.updates=1e12", "agent.updates="),
    "dqn's updates": ("agent=dqn agent.updates=1e12", "agent.updates="),
    "replay ratio": ("agent=apex agent.replay_ratio=1e12", "agent.replay_ratio="),
    "batch": ("agent=dqn agent.batch_size=1e11", "agent.batch_size"),
    "replay": ("agent=dqn memory.capacity=1e12 steps=1e12", "Set memory.capacity="),
    "priorities": ("agent=dqn memory=prioritized memory.capacity=1e12 steps=1e12", "Set memory.capacity="),
    "sb3's rollout": ("agent=sb3_ppo env.id=CarRacing-v3 agent.rollout_steps=1e8", "SB3's rollout buffer"),
    "hidden": (f"network.hidden={[16384] * 9}".replace(" ", ""), "the limit is 1,000,000,000"),
    "kernel": ("network.convs=[[512,16384,1]]", "the limit is 1,000,000,000"),
    "layers": (f"network=layers network.layers=[{{type:residual,layers:[{','.join([WIDE] * 9)}]}}]", "limit"),
    "more than there is": ("network.hidden=[16384,16384] network.init=zeros", "not enough memory"),
    "frames": ("env.preprocess={obs:[{frame_stack:1000000000}]}", "1024 frames"),
    "nesting": (f"env.kwargs.a={'[' * 3000}{']' * 3000}", "32 levels"),
    "steps": ("steps=1e400", "finite"),
}


@pytest.mark.parametrize("value", VALUES)
def test_an_absurd_value_is_refused(refused, value):
    overrides, message = VALUES[value]
    assert message in refused("train", "compile=false", "tracking.enabled=false", *overrides.split())
