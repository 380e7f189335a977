import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rlx.plugins.memories.demonstrations import Demonstrations, DemonstrationsConfig
from rlx.plugins.memories.hindsight import Hindsight, HindsightConfig
from rlx.plugins.memories.prioritized import Prioritized, PrioritizedConfig
from rlx.plugins.memories.replay import Replay, ReplayConfig
from rlx.plugins.memories.rollout import Rollout, RolloutConfig
from rlx.plugins.memories.sum_tree import SumTree

from rlx.core import InputError, Memory, MemorySpec, Settings
from rlx.core.state import capture


def history(steps, envs, seed=0):
    """Transitions whose `obs` is their own number."""
    rng = np.random.default_rng(seed)
    obs = np.arange(steps * envs).reshape(steps, envs)
    ends = {name: rng.random(obs.shape) < 0.15 for name in ("terminated", "truncated")}
    return {"obs": obs, "next_obs": -obs, "reward": rng.random(obs.shape).astype(np.float32)} | ends


def part(fields, start, stop):
    return {name: values[start:stop] for name, values in fields.items()}


@given(*(st.integers(1, top) for top in (3, 4, 8, 4)), st.integers(12, 40), st.integers(0, 9))
def test_replay_against_a_plain_list(envs, rollout, chunks, n_step, capacity, seed):
    steps = rollout * chunks
    past = history(steps, envs, seed)
    spec = MemorySpec(part(past, 0, rollout), 300, n_step, steps * envs)
    memory = Replay(ReplayConfig(capacity=capacity), spec, np.random.default_rng(0))
    for start in range(0, steps, rollout):
        memory.add(part(past, start, start + rollout))
    batch, again = memory.batches(2)
    assert {*batch["obs"], *again["obs"]} == set(past["obs"][-(capacity // envs) :].ravel())
    for row, number in enumerate(batch["obs"][:40]):
        first, env = divmod(number, envs)
        last = first
        while last - first + 1 < n_step and last + 1 < steps:
            if past["terminated"][last, env] or past["truncated"][last, env]:
                break
            last += 1
        rewards = past["reward"][first : last + 1, env].tolist()
        assert batch["reward"][row].tolist() == rewards + [0] * (n_step - len(rewards))
        assert batch["steps"][row] == len(rewards)
        assert batch["next_obs"][row] == past["next_obs"][last, env]
        assert batch["terminated"][row] == past["terminated"][last, env]


@given(st.integers(1, 70), st.integers(1, 70))
def test_each_pass_over_a_rollout_uses_every_row(rows, size):
    size, past = min(size, rows), history(rows, 1)
    memory = Rollout(RolloutConfig(), MemorySpec(past, size, 1, None), np.random.default_rng(0))
    memory.add(past)
    per_pass = -(-rows // size)
    drawn = np.array([batch["obs"] for batch in memory.batches(2 * per_pass)]).reshape(2, per_pass * size)
    assert set(drawn[0]) == set(drawn[1]) == set(range(rows))


def filled(kind, config, past, batch_size, n_step=1, rollout=2, **more):
    spec = MemorySpec(part(past, 0, rollout), batch_size, n_step, past["reward"].size, **more)
    memory = kind(config, spec, np.random.default_rng(0))
    for start in range(0, len(past["reward"]), rollout):
        memory.add(part(past, start, start + rollout))
    return memory


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 9), st.booleans())
def test_a_sequence_carries_exactly_where_one_step_follows_another(envs, n_step, seed, replays):
    past = history(20, envs, seed)
    if replays:
        memory = filled(Replay, ReplayConfig(capacity=30, sequence=4), past, 40, n_step)
    else:
        memory = filled(Rollout, RolloutConfig(sequence=3), past, 6, rollout=20)
    ended = (past["terminated"] | past["truncated"]).ravel()
    batches = list(memory.batches(4 * envs))
    for batch in batches:
        for flag, numbers in (("carry", batch["obs"]), ("next_carry", -batch["next_obs"])):
            numbers = numbers.reshape(batch[flag].shape)
            assert not batch[flag][0].any()
            assert (batch[flag][1:] == ((numbers[1:] == numbers[:-1] + envs) & ~ended[numbers[:-1]])).all()
    assert any(batch["carry"].any() for batch in batches)
    assert replays or {number for batch in batches for number in batch["obs"]} == set(range(20 * envs))


@pytest.mark.parametrize("size", [1, 50, 4097, 70_000])
def test_the_sum_tree_against_a_running_sum(size):
    rng, tree, weights = np.random.default_rng(0), SumTree(size), np.zeros(size)
    for _ in range(3):
        places = rng.permutation(size)[: 1 + size // 2]
        weights[places] = rng.random(len(places))
        tree.set(places, weights[places])
        shares = rng.random(500)
        assert (tree.find(shares) == weights.cumsum().searchsorted(shares * weights.sum(), "right")).all()


def test_priorities_set_the_chances_and_the_weights():
    config = PrioritizedConfig(capacity=4, alpha=0.5, beta=0.5, floor=1e-9)
    memory = filled(Prioritized, config, history(6, 1), 1000)
    memory.prioritize(-((next(memory.batches(1))["obs"] - 1.0) ** 2))
    batch = next(memory.batches(1))
    np.testing.assert_allclose(np.bincount(batch["obs"]), [0, 0, 100, 200, 300, 400], atol=1)
    np.testing.assert_allclose(batch["weight"], (batch["obs"] - 1.0) ** -0.5, rtol=1e-5)
    memory.add(part(history(8, 1), 6, 8))
    np.testing.assert_allclose(
        np.bincount(next(memory.batches(1))["obs"])[4:], np.array([3, 4, 4, 4]) / 15e-3, atol=1
    )


@given(st.integers(1, 3), st.integers(2, 6), st.lists(st.sampled_from("aape"), max_size=12))
def test_priorities_against_a_plain_dict(envs, rows, moves):
    """The moves add a step, set priorities, or go on from a checkpoint."""
    past, config = history(13, envs), PrioritizedConfig(capacity=rows * envs, alpha=1.0, beta=1.0, floor=0.5)
    spec = MemorySpec(part(past, 0, 1), 500, 1, None)
    memory, model, highest, step = Prioritized(config, spec, np.random.default_rng(0)), {}, 1.0, 0
    for turn, move in enumerate(["a", *moves]):
        if move == "a":
            memory.add(part(past, step, step := step + 1))
            model = dict(
                [*model.items(), *((each, highest) for each in past["obs"][step - 1])][-rows * envs :]
            )
        elif move == "p":
            drawn = next(memory.batches(1))["obs"]
            memory.prioritize(-1.0 * ((drawn + turn) % 4))
            model |= {each: (each + turn) % 4 + 0.5 for each in drawn}
            highest = max(highest, *model.values())
        else:
            state, memory = (
                copy.deepcopy(capture(memory)),
                Prioritized(config, spec, np.random.default_rng(1)),
            )
            memory.load_state_dict(state)
        batch, priorities = next(memory.batches(1)), np.array(list(model.values()))
        counts = [(batch["obs"] == each).sum() for each in model]
        np.testing.assert_allclose(counts, 500 * priorities / priorities.sum(), atol=2)
        expected = [priorities.min() / model[each] for each in batch["obs"]]
        np.testing.assert_allclose(batch["weight"], expected, rtol=1e-5)


def films(steps, envs, depth, seed, honest=True):
    """Stacks of frames, padded with the first at an episode's start. Dishonest ones share no frames."""
    past, rng = history(steps, envs, seed), np.random.default_rng(seed)
    obs, next_obs = rng.integers(256, size=(2, steps, envs, depth, 32, 32), dtype=np.uint8)
    for t, env in np.ndindex(steps * honest, envs):
        starts = t == 0 or past["terminated"][t - 1, env] or past["truncated"][t - 1, env]
        obs[t, env] = obs[t, env, 0] if starts else next_obs[t - 1, env]
        next_obs[t, env, :-1] = obs[t, env, 1:]
    return past | {"number": past["obs"], "obs": obs, "next_obs": next_obs}


@given(
    st.integers(1, 3),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(6, 70),
    st.integers(0, 9),
    st.booleans(),
)
def test_frames_stored_once_come_back_whole(envs, depth, n_step, capacity, seed, honest):
    past = films(20, envs, depth, seed, honest)
    used = filled(Replay, ReplayConfig(capacity=capacity), past, 60, n_step, stacked={"obs": depth})
    fresh, old = (Replay(ReplayConfig(capacity=capacity), used.spec, np.random.default_rng(1)) for _ in "ab")
    fresh.load_state_dict(copy.deepcopy(capture(used)))
    # Format 1 held every observation whole, at its place in the ring.
    numbers = np.arange(used.oldest, used.added)
    ring = numbers[np.argsort(numbers % used.capacity)]
    rows = {name: values.reshape(-1, *values.shape[2:])[ring] for name, values in past.items()}
    old.load_state_dict({"rng": used.rng.bit_generator.state, "added": used.added, "rows": rows})
    for memory in (used, fresh, old):
        batch = next(memory.batches(1))
        t, env = np.divmod(batch["number"], envs)
        assert (batch["obs"] == past["obs"][t, env]).all()
        assert (batch["next_obs"] == past["next_obs"][t + batch["steps"].astype(int) - 1, env]).all()
    if honest:
        assert len(used.frames["obs"].aside) <= envs + (past["terminated"] | past["truncated"]).sum()


def test_a_million_atari_frames_take_7_gb_and_what_cannot_fit_is_refused():
    def memory(capacity):
        stack = np.zeros((1, 1, 4, 84, 84), np.uint8)
        spec = MemorySpec(history(1, 1) | {"obs": stack, "next_obs": stack}, 32, 1, None, {"obs": 4})
        return Replay(ReplayConfig(capacity=capacity), spec, np.random.default_rng(0))

    small = memory(1000)
    held = sum(
        values.nbytes
        for values in (*small.rows.values(), small.frames["obs"].ring, small.frames["obs"].links)
    )
    assert 1000 * held == pytest.approx(7.15e9, rel=0.01)
    assert small.full_bytes() == pytest.approx(held, rel=0.01)
    with pytest.raises(InputError, match=r"needs 7,12\d\.\d GB.*Set memory.capacity="):
        memory(10**9)


@pytest.mark.parametrize("prioritized", [False, True])
def test_demonstrations_keep_their_share_and_are_never_overwritten(prioritized):
    shown, past = history(5, 1), history(40, 2)
    shown["obs"] = -1 - shown["obs"]
    config = DemonstrationsConfig(capacity=8, share=0.25, prioritized=prioritized)
    memory = Demonstrations(
        config, MemorySpec(part(past, 0, 2), 200, 2, 80, demonstrations=shown), np.random.default_rng(0)
    )
    assert next(memory.batches(1))["demonstrated"].all()
    batch = next((memory := filled(Demonstrations, config, past, 200, 2, demonstrations=shown)).batches(1))
    assert batch["demonstrated"].tolist() == (batch["obs"] < 0).tolist() == [True] * 50 + [False] * 150
    assert set(batch["obs"]) == {*range(-5, 0), *range(72, 80)}
    if prioritized:
        memory.prioritize(1e9 * np.isin(batch["obs"], [-3, 75]))
        assert set(next(memory.batches(1))["obs"]) == {-3, 75}


@given(st.integers(1, 3), st.integers(0, 9), st.sampled_from(["future", "final"]))
def test_hindsight_takes_goals_from_later_in_the_same_episode(envs, seed, goal):
    past = history(30, envs, seed)
    number, unreached = past.pop("obs"), np.full_like(past.pop("next_obs"), -1)
    past |= {"obs.achieved_goal": number, "next_obs.achieved_goal": number + 1000}
    past |= {"obs.desired_goal": unreached, "next_obs.desired_goal": unreached}

    def judge(obs):
        there = obs["obs.achieved_goal"] == obs["obs.desired_goal"]
        return 5.0 * there, there

    memory = filled(Hindsight, HindsightConfig(capacity=24, share=0.8, goal=goal), past, 300, 2, judge=judge)
    batch = next(memory.batches(1))
    changed = batch["obs.desired_goal"] >= 0
    assert changed.mean() == pytest.approx(0.8, abs=0.1)
    assert (batch["next_obs.desired_goal"] == batch["obs.desired_goal"]).all()
    ended = past["terminated"] | past["truncated"]
    ended[-1] = True
    for row in np.flatnonzero(changed)[:60]:
        (t, env), (later, same) = (
            divmod(batch["obs.achieved_goal"][row], envs),
            divmod(batch["obs.desired_goal"][row] - 1000, envs),
        )
        assert same == env
        assert later >= t
        assert not ended[t:later, env].any()
        assert goal == "future" or ended[later, env]
        assert (batch["reward"][row].tolist(), batch["terminated"][row], batch["steps"][row]) == (
            [5 * (later == t), 0],
            later == t,
            1,
        )


class Newest(Memory):
    """A plugin with no checkpoint code of its own."""

    replays = True

    def __init__(self, config, spec, rng):
        super().__init__(config, spec, rng)
        self.config, self.chunks, self.count, self.total = config, [], 0, np.zeros(2)

    def add(self, chunk):
        self.chunks.append(chunk)
        self.count += 1
        self.total += chunk["reward"].sum(0)

    def batches(self, count):
        yield {
            "drawn": self.rng.random(),
            "count": self.count,
            "total": self.total,
            "obs": self.chunks[-1]["obs"],
        }


def test_a_new_memorys_state_is_found():
    used, fresh = (
        Newest(Settings(), MemorySpec({}, 1, 1, None), np.random.default_rng(seed)) for seed in (0, 1)
    )
    used.add(history(3, 2))
    fresh.load_state_dict(capture(used))
    np.testing.assert_equal(next(fresh.batches(1)), next(used.batches(1)))
