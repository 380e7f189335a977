"""The ways in which compiled code goes silently wrong, each with its guard."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, rlx, rounds, small
from rlx.plugins.agents.ppo import PPO
from torch import nn

from rlx.core import InputError, cache
from rlx.core.state import capture
from rlx.engine import hardware, native, products
from rlx.engine.accelerate import accelerate
from rlx.engine.rewrites import REWRITES
from rlx.engine.step import Step
from rlx.engine.tracing import purified, trace
from rlx.testing.contract import built

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Toy(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("weight", torch.ones(3))
        self.register_buffer("column", torch.arange(9.0).view(3, 3)[:, 1])
        self.register_buffer("repeated", torch.arange(3.0).expand(3, 3))

    def forward(self, inputs, noise):
        return {"y": self.function(self, inputs["a"], inputs["b"])}


def step_of(function, example=X):
    return Step(
        "toy", Toy(function), {"a": example, "b": example}, np.random.default_rng(0), torch.device("cpu")
    )


def difference(toy, a, b):
    return (a - 2 * b) * toy.weight


def key(*overrides):
    with built(*small("ppo", *overrides)) as trainer:
        return [native.cache_key(step) for step in trainer.steps]


@pytest.fixture
def compiled():
    step = step_of(difference)
    assert accelerate([step], True, print)
    return step


def test_inputs_of_another_dtype_or_stride_are_right_and_another_size_is_refused(compiled):
    np.testing.assert_array_equal(compiled({"a": X.astype(float), "b": np.asfortranarray(X)})["y"], -X)
    for wrong in (np.ones((4, 3)), np.ones((1, 3))):
        with pytest.raises(ValueError, match="has shape"):
            compiled({"a": wrong, "b": X})


def test_constants_operators_that_allocate_and_reused_memory_are_all_replayed():
    def mixed(toy, a, b):
        product = (a + torch.tensor([1.0, 20.0, 300.0])).t() @ b.exp()
        pooled = torch.conv1d(product[None], product[..., None])[0].sort(1).values
        return (pooled @ pooled.cumsum(0)).sin() * toy.column + toy.repeated + (a[:0].t() @ b[:0])

    example = np.random.default_rng(0).random((40, 3), np.float32) / 100
    eager, step = step_of(mixed, example), step_of(mixed, example)
    assert accelerate([step], True, print)
    for scale in (-900, -1000):
        inputs = {"a": example, "b": example + scale / 100}
        np.testing.assert_allclose(step(inputs)["y"], eager(inputs)["y"], atol=1e-4)


def test_a_value_that_is_kept_before_it_changes_is_the_old_one():
    def swap(toy, a, b):
        old = toy.weight.clone()
        toy.weight.copy_(a[0] + b[0])
        return old

    step = step_of(swap)
    assert accelerate([step], True, print)
    np.testing.assert_array_equal(step({"a": X, "b": X})["y"], np.ones(3))


@pytest.mark.parametrize("transposed", list(itertools.product((False, True), repeat=2)))
@pytest.mark.parametrize("spelling", [products.thin_product, products.halved_product])
def test_every_spelling_of_a_product_is_that_product(spelling, transposed):
    rng, respelled = np.random.default_rng(0), 0
    for rows, inner, columns in itertools.product((1, 2, 3, 20, 70, 101, 130, 200), repeat=3):
        pair = rng.normal(size=(rows, inner)), rng.normal(size=(inner, columns))
        tensors = (
            torch.tensor(a.T.copy()).t() if flag else torch.tensor(a)
            for a, flag in zip(pair, transposed, strict=True)
        )
        if (found := spelling(*tensors)) is not NotImplemented:
            np.testing.assert_allclose(found, pair[0] @ pair[1], atol=1e-12, strict=True)
            respelled += 1
    assert respelled > 40


@pytest.mark.parametrize("length", [1 << 15, 40_001])
def test_a_long_sum_in_blocks_is_that_sum(length):
    found = REWRITES[torch.ops.aten.sum.default](torch.arange(length, dtype=torch.float64))
    assert found.item() == length * (length - 1) / 2


def test_an_interleaved_image_is_that_image_with_its_channels_last():
    images = torch.arange(2 * 3 * 4 * 5.0).view(2, 3, 4, 5)
    found = REWRITES[torch.ops.aten.clone.default](images, memory_format=torch.channels_last)
    assert torch.equal(found, images) and found.stride() == (60, 1, 15, 3)


def test_a_bad_index_or_divisor_is_an_error_and_not_a_crash():
    def risky(toy, a, b):
        divisor = a.long() + 1
        return a.gather(1, b.long()) + toy.weight[b.long()] + b.long() // divisor + b.long() % divisor

    step = step_of(risky, 0 * X)
    assert accelerate([step], True, print)
    with pytest.raises(RuntimeError, match="ZeroDivision"):
        step({"a": 0 * X - 1, "b": 0 * X})
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        step({"a": X, "b": X + 1e6})


def test_weights_are_inputs_so_acting_never_goes_stale(compiled):
    compiled.module.weight.fill_(3)
    np.testing.assert_array_equal(compiled({"a": X, "b": X})["y"], -3 * X)


def test_one_example_array_under_two_names_is_two_inputs(compiled):
    np.testing.assert_array_equal(compiled({"a": X, "b": 0 * X})["y"], X)


CLOSED_OVER = torch.ones(3)


@pytest.mark.parametrize(
    "function",
    [
        lambda toy, a, b: a * CLOSED_OVER,
        lambda toy, a, b: a * float(b.numpy().sum()),
        lambda toy, a, b: a * b.sum().item(),
        lambda toy, a, b: a if b.sum() > 0 else -a,
    ],
)
def test_code_that_would_bake_a_value_in_is_refused_or_runs_eagerly(function):
    step = step_of(function)
    with pytest.raises(InputError, match="toy step cannot be compiled"):
        accelerate([step], True, print)
    assert not accelerate([step], "auto", print)
    expected = function(None, torch.tensor(X), torch.tensor(-X))
    np.testing.assert_array_equal(step({"a": X, "b": -X})["y"], expected)


def test_building_and_tracing_do_not_run_the_update():
    with built(*small("sac", "env.id=Pendulum-v1")) as trainer:
        update = trainer.learner.update
        assert all((optimizer.decayed == 1).all() for optimizer in update.optimizers)
        before = {name: values.copy() for name, values in capture(update).items()}
        native.cache_key(trainer.steps[0])
        pure = purified(trainer.steps[0])
        trace(pure, pure.turns[0])
        np.testing.assert_equal(capture(update), before)


def test_numbers_share_a_compilation_and_a_changed_loss_does_not(monkeypatch):
    first = key()
    assert key("agent.lr=0.5", "seed=3", "agent.gamma=0.1", "agent.clip=0.9", "steps=9999") == first
    assert key("agent.batch_size=8")[0] != first[0]
    assert key("threads=2") == first
    assert key("threads=3")[0] != first[0]
    loss = PPO.loss
    monkeypatch.setattr(PPO, "loss", lambda *arguments: (2 * loss(*arguments)[0], loss(*arguments)[1]))
    edited = key()
    assert (edited[0] != first[0], edited[1] == first[1]) == (True, True)


def test_the_key_covers_constants_shapes_versions_and_the_cpu(monkeypatch):
    def toy_key(last, example=X):
        return native.cache_key(step_of(lambda toy, a, b: a * torch.tensor([1.0, 2.0, last]), example))

    keys = [toy_key(3.0), toy_key(4.0), toy_key(3.0, X[:1]), toy_key(3.0, X.astype(float))]
    assert toy_key(3.0) == keys[0]
    keys += [native.cache_key(step_of(each)) for each in (lambda toy, a, b: a - b, lambda toy, a, b: b - a)]
    for target, name, value in [
        (native, "cpu_features", lambda: "another"),
        (native, "_options", dict),
        (torch, "__version__", "9"),
    ]:
        monkeypatch.setattr(target, name, value)
        keys.append(toy_key(3.0))
    assert len(set(keys)) == len(keys)


def test_the_first_weights_do_not_depend_on_the_thread_count():
    weights = []
    for threads in (1, 2):
        with (
            hardware.tuned(threads),
            built(*small("ppo", "network.hidden=[256,256]", f"threads={threads}")) as trainer,
        ):
            assert torch.get_num_threads() == threads
            weights.append(capture(trainer.agent))
    np.testing.assert_equal(*weights)


RACER = """
import sys; sys.path.insert(0, sys.argv[1])
from rlx.engine import native
from test_compilation import X, difference, step_of
compile_it = native._compile
native._compile = lambda *arguments: (print("compiling"), compile_it(*arguments))
step = step_of(difference)
native.load(step, lambda: None)
assert (step({"a": X, "b": X})["y"] == -X).all()
"""


@pytest.mark.slow
def test_racing_jobs_compile_once_and_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path))
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, ROOT / "tests"], stdout=subprocess.PIPE) for _ in "ab"
    ]
    assert sorted(racer.communicate()[0] for racer in racers) == [b"", b"compiling\n"]
    assert [racer.returncode for racer in racers] == [0, 0]
    [package] = cache.folder().glob("*.program")
    package.write_bytes(package.read_bytes()[:5000])
    old = package.with_name("old-0.program")
    with old.open("wb") as file:
        file.truncate(cache.LIMIT_BYTES)
    os.utime(old, (0, 0))
    subprocess.run([sys.executable, "-c", RACER, ROOT / "tests"], check=True)
    assert any(path.stat().st_size > 5000 for path in cache.folder().glob("*.program"))
    assert not old.exists()


@pytest.mark.slow
def test_an_embedding_on_two_threads_repeats_exactly():
    settings = "env.id=odd_envs:Spaces-v0", "env.kwargs.obs=large", "threads=2", "agent.batch_size=4096"
    weights = []
    for _ in range(3):
        with built(*small("dqn", *settings)) as trainer:
            assert accelerate(trainer.learner.steps, True, print)
            rounds(trainer, 4)
            weights.append(capture(trainer.agent))
    np.testing.assert_equal(weights[1:], weights[:-1])


@pytest.mark.slow
def test_the_command_shows_compiling_only_when_it_must(tmp_path):
    environment = {"RLX_CACHE_DIR": str(tmp_path)}
    assert "Compiling the update" in rlx("train", *small("dqn", "compile=auto"), env=environment)
    assert "ompil" not in rlx(
        "train", *small("dqn", "compile=auto", "agent.lr=0.1", "seed=2"), env=environment
    )
