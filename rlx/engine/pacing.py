"""Sharing a program's calls among threads for as long as the clock says that it pays.

A second thread can take a third off a small update, or double it while another process wants that core.
Only calls that give the same bits on any number of threads are switched, so no result depends on the clock.
"""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rlx.engine.products import WORTH_SHARING
from rlx.engine.program import PRODUCTS, Call, View, in_turn

_LINE = 64
# In seconds spent in the program: what is timed at once, and the least and most between trials.
_WINDOW, _SOONEST, _LATEST = 0.02, 0.2, 10.0
_TRIALS_SHARE = 0.01
# More threads must gain this much, since other processes could use their cores.
_GAIN = 1.05


def _drawn(view: View, generator: torch.Generator) -> Tensor:
    """Random numbers, laid out and aligned as the view is."""
    last = view.offset + sum((size - 1) * step for size, step in zip(view.shape, view.stride, strict=True))
    return torch.randn(last + 1, generator=generator).as_strided(view.shape, view.stride, view.offset)


@functools.cache
def _same_on(threads: int, name: str, *views: View) -> bool:
    """Whether a product adds up its terms in the order that one thread does. No value changes that order."""
    generator, before = torch.Generator().manual_seed(0), torch.get_num_threads()
    left, right, out = (_drawn(view, generator) for view in views)
    results = []
    for count in (1, threads):
        torch.set_num_threads(count)
        results.append(PRODUCTS[name](left, right, out=out).clone())
    torch.set_num_threads(before)
    return torch.equal(*results)


def _threads(call: Call, fixed: int, most: int) -> tuple[int, int] | None:
    """A call's threads when the program runs alone and when it is shared. None if it ignores them."""
    if call.is_kernel:
        return (1, most) if call.parallel else None
    if call.name not in PRODUCTS:
        return fixed, fixed
    left, right = call.arguments
    if torch.Size(left.shape).numel() * right.shape[-1] < WORTH_SHARING:
        return 1, 1
    views = (
        replace(view, block=0, offset=view.offset % _LINE) for view in (left, right, call.options["out"])
    )
    return (1, most) if _same_on(most, call.name, *views) else (fixed, fixed)


def _uses_onednn(call: Call) -> bool:
    """Changing the thread count makes torch forget the kernels that oneDNN has prepared."""
    return "convolution" in call.name or (call.name in PRODUCTS and call.arguments[0].dtype != torch.float32)


def _switching(calls: Sequence[Callable[[], object]], counts: Sequence[int | None], fixed: int) -> Callable:
    switched: list[Callable[[], object]] = []
    current = fixed
    for call, count in zip(calls, counts, strict=True):
        if count not in (None, current):
            switched.append(functools.partial(torch.set_num_threads, current := count or fixed))
        switched.append(call)
    return in_turn(
        switched if current == fixed else [*switched, functools.partial(torch.set_num_threads, fixed)]
    )


class Pacer:
    """Times a window of calls, goes on the quicker way, and now and then tries the other again."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.shared = False
        self._clock = clock
        self._costs = {False: 0.0, True: 0.0}
        self._seconds, self._calls, self._until_trial = 0.0, 0, 0.0

    def run(self, alone: Callable[[], object], shared: Callable[[], object]) -> None:
        started = self._clock()
        (shared if self.shared else alone)()
        self._seconds += self._clock() - started
        self._calls += 1
        if self._seconds >= _WINDOW:
            self._choose()

    def _choose(self) -> None:
        seconds, now = self._seconds, self.shared
        self._costs[now] = cost = seconds / self._calls * (_GAIN if now else 1)
        self._seconds, self._calls = 0.0, 0
        self._until_trial -= seconds
        if 0 < (other := self._costs[not now]) < cost:
            lost = seconds * (1 - other / cost)
            self.shared, self._until_trial = not now, min(max(lost / _TRIALS_SHARE, _SOONEST), _LATEST)
        elif self._until_trial <= 0:
            self.shared, self._until_trial = not now, _SOONEST


def paced(
    calls: Sequence[Call], turns: Sequence[Sequence[Callable[[], object]]], most: int
) -> list[Callable[[], object]]:
    """For each turn's bound `calls`, one call of them all, on up to `most` threads."""
    fixed = torch.get_num_threads()
    most = max(most, fixed)
    if most == 1 or any(map(_uses_onednn, calls)):
        return list(map(in_turn, turns))
    pairs = [_threads(call, fixed, most) for call in calls]
    alone, shared = ([pair and pair[way] for pair in pairs] for way in (0, 1))
    if alone == shared:
        return [_switching(turn, alone, fixed) for turn in turns]
    run = Pacer().run
    return [
        functools.partial(run, _switching(turn, alone, fixed), _switching(turn, shared, fixed))
        for turn in turns
    ]
