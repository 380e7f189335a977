import json
import shutil
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import PROBES, small, train, write
from in_process import cli
from minari.data_collector import EpisodeBuffer
from odd_envs import SPACES

from rlx.app.recording import FIRST_SEED
from rlx.core import MASK, InputError, Layout
from rlx.io import datasets

VECTOR, CHOICE = Layout(Box(-1, 1, (3,)), "obs"), Layout(Discrete(2), "action")


def episode(observations=VECTOR, actions=CHOICE, rows=4):
    states, chosen = (
        side.stack([side.space.sample() for _ in range(rows + 1)]) for side in (observations, actions)
    )
    return {
        **{name: values[:-1] for name, values in states.items()},
        **{f"next_{name}": values[1:] for name, values in states.items()},
        **{f"env.{name}": values[1:] for name, values in chosen.items()},
        "reward": np.arange(rows, dtype=np.float32),
        "terminated": np.arange(rows) == rows - 1,
        "truncated": np.zeros(rows, bool),
    }


def edit_metadata(folder, change):
    file = Path(folder, "data/metadata.json")
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


@pytest.mark.parametrize(
    ("obs", "action"),
    [("hwc", "offset"), ("nested", "nested"), ("camera", "scalar"), ("discrete", "bits"), ("double", "grid")],
)
def test_what_is_written_is_read_back_exactly(obs, action):
    layouts = Layout(SPACES[obs](), "obs"), Layout(SPACES[action](), "action")
    episodes = [episode(*layouts, rows) for rows in (3, 1, 5)]
    datasets.write(Path("my data"), episodes, *layouts, {})
    found = datasets.read("my data", *layouts)
    assert found.keys() == episodes[0].keys()
    for name, values in found.items():
        np.testing.assert_array_equal(values, np.concatenate([each[name] for each in episodes]), strict=True)
    assert [path.name for path in Path().iterdir()] == ["my data"]


def test_a_mask_is_kept_or_else_allows_everything():
    masked = Layout(Dict({"obs": VECTOR.space, MASK: MultiBinary(2)}), "")
    given = episode(masked, rows=20)
    given["env.action"] = given[MASK].argmax(1)
    datasets.write(Path("with"), [given], masked, CHOICE, {})
    datasets.write(Path("without"), [episode()], VECTOR, CHOICE, {})
    np.testing.assert_array_equal(
        datasets.read("with", masked, CHOICE)[f"next_{MASK}"], given[f"next_{MASK}"]
    )
    assert datasets.read("without", masked, CHOICE)[MASK].tolist() == [[1, 1]] * 4
    np.testing.assert_array_equal(datasets.read("with", VECTOR, CHOICE)["obs"], given["obs"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_nested_mask_is_read_under_the_envs_key_and_must_allow_the_action(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    actions = Layout(MultiDiscrete([2, 3], start=[0, 4]), "action")
    masked = Layout(Dict({"obs": VECTOR.space, MASK: MultiBinary(5)}), "")
    # A part that allows nothing says nothing.
    legal = np.int8([[1, 0], [0, 0], [1, 1]]), np.int8([[0, 0, 1], [1, 1, 0], [1, 1, 1]])
    for name, taken in {"good-v0": [[0, 6], [1, 5]], "bad-v0": [[0, 6], [1, 6]]}.items():
        rest = [0.0] * 2, [False] * 2, [False] * 2, {"legal": legal}
        buffer = EpisodeBuffer(None, None, None, np.zeros((3, 3)), np.array(taken), *rest)
        minari.create_dataset_from_buffers(
            name, [buffer], observation_space=VECTOR.space, action_space=actions.space
        )
    found = datasets.read("good-v0", masked, actions, "legal")
    assert found[MASK].tolist() == [[1, 0, 0, 0, 1], [0, 0, 1, 1, 0]]
    with pytest.raises(InputError, match=r"'action' is \[1, 6\] at step 1, which that step's mask forbids"):
        datasets.read("bad-v0", masked, actions, "legal")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataset_that_minari_made_is_found_by_its_id(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    with pytest.raises(InputError, match="neither a Minari dataset's folder nor an id"):
        datasets.read("group/theirs-v0", VECTOR, CHOICE)
    assert not Path("store").exists()
    states = np.arange(9.0).reshape(3, 3)
    unended = EpisodeBuffer(None, None, None, states, [1, 0], [0.5, 2.0], [False] * 2, [False] * 2)
    minari.create_dataset_from_buffers(
        "group/theirs-v0", [unended], observation_space=Box(0, 9, (3,), np.float64), action_space=Discrete(2)
    )
    found = datasets.read("group/theirs-v0", VECTOR, CHOICE)
    assert {name: values.tolist() for name, values in found.items()} == {
        "obs": [[0, 1, 2], [3, 4, 5]],
        "next_obs": [[3, 4, 5], [6, 7, 8]],
        "env.action": [1, 0],
        "reward": [0.5, 2],
        "terminated": [False, False],
        "truncated": [False, True],
    }
    assert found["obs"].dtype == found["reward"].dtype == np.float32


def test_a_dataset_that_cannot_be_used_says_why():
    def refused(message, name="good", observations=VECTOR, actions=CHOICE):
        with pytest.raises(InputError, match=message):
            datasets.read(name, observations, actions)

    datasets.write(Path("good"), [episode()], VECTOR, CHOICE, {})
    refused(
        r"'obs' is a box \(3,\) of float, and the env's a box \(4,\)",
        observations=Layout(Box(0, 1, (4,)), "obs"),
    )
    refused("from 0 to 1, and the env's .* from 0 to 2", actions=Layout(Discrete(3), "action"))
    refused("no 'obs.camera'", observations=Layout(SPACES["camera"](), "obs"))
    faults = {"obs": (np.nan, "episode 1, 'obs' holds a NaN"), "env.action": (2, "'action' holds 2")}
    for name, (value, message) in (faults | {"reward": (np.inf, "'rewards' holds a NaN or an inf")}).items():
        bad = episode()
        bad[name][2] = value
        datasets.write(Path(name), [episode(), bad], VECTOR, CHOICE, {})
        refused(message, name)
    for steps, message in (
        (10**13, "GB of memory"),
        (3, "do not add up"),
        (5, "do not add up"),
        (0, "empty"),
    ):
        edit_metadata("good", lambda found, steps=steps: found | {"total_steps": steps})
        refused(message)
    file = Path("obs/data/main_data.hdf5")
    file.write_bytes(file.read_bytes()[:900])
    refused("If it is damaged", "obs")


def test_the_env_that_a_dataset_names_is_never_built():
    write("theirs.py", "open('ran', 'w')")
    datasets.write(Path("data"), [episode()], VECTOR, CHOICE, {})
    spec = gym.envs.registration.EnvSpec("Theirs-v0", "theirs:Env").to_json()
    edit_metadata("data", lambda found: {"data_format": "hdf5", "env_spec": spec})
    assert "does not state its spaces" in cli("train", *small("dqn", "dataset=data"), code=2)
    assert not Path("ran").exists()


def test_record_writes_the_policys_episodes_as_minari_loads_them(monkeypatch):
    run = train("ppo", "env.id=CartPole-v1")
    cli("record", "latest", "-o", "store/demos-v1", "--episodes", "12", "--stochastic")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    loaded, env = minari.load_dataset("demos-v1"), gym.make("CartPole-v1")
    assert (loaded.total_episodes, loaded.spec.dataset_id) == (12, "demos-v1")
    for index, each in enumerate(loaded):
        states = [env.reset(seed=FIRST_SEED + index)[0], *(env.step(action)[0] for action in each.actions)]
        np.testing.assert_array_equal(each.observations, states)
        assert each.terminations.tolist() == [False] * (len(each) - 1) + [True]
    assert "already exists" in cli("record", "latest", "-o", "store/demos-v1", code=2)

    cli("record", "latest", "--episodes", "3", "--stochastic", "--min-return", "30", "eval.max_steps=30")
    kept = minari.MinariDataset(run.path / "dataset-v0/data")
    assert [(len(each), each.terminations[-1] | each.truncations[-1]) for each in kept] == [(30, True)] * 3
    assert "Only 0 of 20" in cli("record", "latest", "--episodes", "1", "--min-return", "501", code=1)
    assert not (run.path / "dataset-v1").exists()


def test_a_resume_needs_the_same_dataset_and_eval_needs_none():
    probe = f"env.id={PROBES}:Match-v0"
    train("dqn", probe, "run_dir=teacher")
    for name, count in (("a", 3), ("b", 4)):
        cli("record", "teacher", "-o", name, "--episodes", count)
    assert "set dataset" in cli("train", "pretrain.updates=5", code=2)
    run = train("dqn", probe, "dataset=a", "pretrain.updates=2")
    assert run.summary()["dataset"] == datasets.fingerprint("a") != datasets.fingerprint("b")
    shutil.move("a", "moved")
    cli("eval", "latest")
    assert "is missing" in cli("resume", "latest", "steps=80", code=2)
    assert "bit for bit" not in cli("resume", "latest", "steps=80", "dataset=moved")
    assert "Add --force" in cli("resume", "latest", "steps=96", "dataset=b", code=2)
    assert "not bit for bit: dataset" in cli("resume", "latest", "steps=96", "dataset=b", "--force")
