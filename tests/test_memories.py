import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rlx.plugins.memories.replay import Replay, ReplayConfig
from rlx.plugins.memories.rollout import Rollout

from rlx.core import Memory, MemorySpec, Settings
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
    memory = Rollout(Settings(), MemorySpec(past, size, 1, None), np.random.default_rng(0))
    memory.add(past)
    per_pass = -(-rows // size)
    drawn = np.array([batch["obs"] for batch in memory.batches(2 * per_pass)]).reshape(2, per_pass * size)
    assert set(drawn[0]) == set(drawn[1]) == set(range(rows))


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
