"""A compiled step takes a second thread while that is quicker, and its results never show it."""

import itertools
import multiprocessing

import numpy as np
import pytest
import torch
from helpers import rounds

from rlx.core.state import capture
from rlx.engine import hardware, pacing
from rlx.engine.accelerate import accelerate
from rlx.engine.pacing import Pacer
from rlx.engine.program import Call, View
from rlx.testing.contract import built


class Machine:
    """A clock that only the two ways of running move."""

    def __init__(self):
        self.now = 0.0
        self.pacer = Pacer(lambda: self.now)

    def mean_cost(self, alone, shared, calls):
        def taking(seconds):
            return lambda: setattr(self, "now", self.now + seconds)

        started = self.now
        for _ in range(calls):
            self.pacer.run(taking(alone), taking(shared))
        return (self.now - started) / calls


def test_it_follows_a_core_that_is_free_then_busy_then_free():
    machine = Machine()
    for shared in (0.0006, 0.004, 0.0006):
        assert machine.mean_cost(0.001, shared, 60_000) < 1.03 * min(0.001, shared)


def test_a_gain_that_is_too_small_leaves_the_core_to_others():
    assert Machine().mean_cost(0.001, 0.00098, 60_000) > 0.000997


def test_a_long_pause_does_not_end_the_trials():
    machine = Machine()
    machine.mean_cost(0.001, 0.0005, 1000)
    machine.mean_cost(3600, 3600, 1)
    assert machine.mean_cost(0.001, 0.0005, 200_000) < 0.00054


def product(size):
    square = View(0, torch.float32, 0, (size, size), (size, 1))
    return Call("aten.mm.out", (square, square), {"out": square})


def threads_seen(monkeypatch, calls, fixed):
    """The thread count at each call and after the last, when alone and when shared."""
    seen = []
    monkeypatch.setattr(Pacer, "run", lambda self, *ways: [(way(), note()) for way in ways])

    def note():
        seen.append(torch.get_num_threads())

    with hardware.tuned(fixed):
        pacing.paced(calls, [[note] * len(calls)], 3)[0]()
    return seen


def test_only_what_gives_the_same_bits_is_switched(monkeypatch):
    monkeypatch.setattr(pacing, "_same_on", lambda threads, name, left, *others: left.shape[0] == 100)
    kernel, other = Call("kernel0", (), {}, parallel=True), Call("aten.cumsum.default", (), {})
    calls = [kernel, product(8), product(100), product(101), other, kernel]
    assert threads_seen(monkeypatch, calls, 2) == [1, 1, 1, 2, 2, 1, 2, *(3, 1, 3, 2, 2, 3, 2)]
    assert threads_seen(monkeypatch, [*calls, Call("aten.convolution.default", (), {})], 2) == [2] * 7


def test_a_product_that_threads_round_differently_is_found(monkeypatch):
    def split(left, right, out):
        parts = zip(left.chunk(torch.get_num_threads(), 1), right.chunk(torch.get_num_threads()), strict=True)
        return out.copy_(sum(a @ b for a, b in parts))

    def whole(left, right, out):
        return out.copy_(torch.from_numpy(np.einsum("ik,kj", left, right)))

    monkeypatch.setattr(pacing, "PRODUCTS", {"split": split, "whole": whole})
    views = 3 * product(64).arguments[:1]
    assert (pacing._same_on(2, "split", *views), pacing._same_on(2, "whole", *views)) == (False, True)


def test_every_thread_flushes_denormals_within_a_run_and_none_after():
    tiny = torch.full([1 << 18], 1e-40)
    torch.set_num_threads(2)
    assert (tiny * 2).count_nonzero() == len(tiny)
    with hardware.tuned(2):
        inside = tiny * 2
    assert (inside.count_nonzero(), (tiny * 2).count_nonzero()) == (0, len(tiny))


def test_a_forked_child_can_use_threads_after_its_parent_has():
    with hardware.tuned(2):
        torch.ones(1 << 18).exp()
        child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(1 << 18).exp())
        child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["ppo_cartpole", "dqn_cartpole"])
def test_training_is_the_same_on_one_thread_on_two_and_on_each_in_turn(monkeypatch, preset):
    states = []
    for most, choices in ((1, None), (2, [1]), (2, [0, 1, 1])):
        order, taken = itertools.cycle(choices or []), []

        def run(self, *ways, order=order, taken=taken):
            taken.append(next(order))
            ways[taken[-1]]()

        monkeypatch.setattr(Pacer, "run", run)
        with built(f"experiment={preset}", "threads=1") as trainer:
            assert accelerate(trainer.learner.steps, True, print, most)
            rounds(trainer, 6)
            states.append(capture(trainer.learner.update))
        assert set(taken) == set(choices or [])
    np.testing.assert_equal(states[1:], states[:-1])
