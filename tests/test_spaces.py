import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from rlx.core import InputError, Layout
from rlx.nn import Flatten, Stochastic
from rlx.nn.actions import LeafOutput
from rlx.nn.inputs import Inputs, image_layouts
from rlx.ops import Noise

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
leaves = st.one_of(
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(
        lambda start: MultiDiscrete([[2, 3], [4, 1]], start=np.full((2, 2), start)), st.integers(-3, 3)
    ),
    st.builds(MultiBinary, st.integers(1, 3) | st.just([2, 2])),
    st.builds(
        lambda shape, dtype: Box(1, 7, shape, dtype), shapes, st.sampled_from(["f4", "f8", "i4", "i8", "u1"])
    ),
    st.builds(lambda shape, high: Box(0.1, high, shape, np.float64), shapes, st.sampled_from([0.3, np.inf])),
)
spaces = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(Dict)
    ),
    max_leaves=5,
)


@given(spaces)
def test_values_go_to_arrays_and_back(space):
    space.seed(0)
    layout, values = Layout(space, "obs"), [space.sample() for _ in range(3)]
    for value, back in zip(values, layout.unstack(layout.stack(values)), strict=True):
        assert space.contains(back)
        assert data_equivalence(gym.spaces.flatten(space, value), gym.spaces.flatten(space, back), exact=True)
    json.dumps(layout.describe(), allow_nan=False)


@given(spaces)
def test_features_are_gymnasiums_own_flattening(space):
    space.seed(0)
    layout, value = Layout(space, "obs"), space.sample()
    inputs = Inputs(layout, {}, normalize=False)
    features = inputs({name: torch.tensor(values) for name, values in layout.stack([value]).items()})
    np.testing.assert_allclose(
        Flatten(inputs.features)(features)[0], gym.spaces.flatten(space, value), rtol=1e-6
    )


@given(spaces)
def test_every_action_lies_in_the_space(space):
    layout, generator = Layout(space, "action"), torch.Generator().manual_seed(0)
    head = Stochastic(layout)
    scores = 5 * torch.randn(20, head.width, generator=generator)
    with torch.no_grad():
        drawn = head.explore(scores, Noise(generator), None)
        assert drawn["log_prob"].isfinite().all()
        for action in (drawn["action"], head.greedy(scores)):
            arrays = {name: values.numpy() for name, values in head.to_env(action).items()}
            assert all(map(space.contains, layout.unstack(arrays)))


@given(spaces)
def test_an_envs_action_goes_to_the_agents_form_and_back(space):
    space.seed(0)
    layout = Layout(space, "action")
    arrays = layout.stack([space.sample() for _ in range(3)])
    for leaf in layout:
        output = LeafOutput(leaf)
        back = output(output.inverse(torch.tensor(arrays[leaf.name]))).numpy()
        assert (back.dtype, back.shape) == (leaf.dtype, (3, *leaf.shape))
        np.testing.assert_allclose(back, arrays[leaf.name], rtol=1e-6)


def test_leaves_are_named_by_their_path():
    space = Dict(goal=Tuple([Discrete(2), Discrete(2)]), speed=Box(0, 1))
    assert [leaf.name for leaf in Layout(space, "obs")] == ["obs.goal.0", "obs.goal.1", "obs.speed"]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict({"a.b": Discrete(2), "a": Dict(b=Discrete(2))}), "both called 'obs.a.b'"),
        (Dict(note=Text(3)), "'obs.note' is a Text space"),
        (Dict(), "empty"),
    ],
)
def test_spaces_that_cannot_be_served(space, message):
    with pytest.raises(InputError, match=message):
        Layout(space, "obs")


@pytest.mark.parametrize(
    ("shape", "layout", "seen"),
    [
        ((84, 84, 4), "hwc", (4, 84, 84)),
        ((4, 84, 84), "chw", (4, 84, 84)),
        ((210, 160, 3), "hwc", (3, 210, 160)),
        ((7, 7, 20), "hwc", (20, 7, 7)),
        ((20, 7, 7), "chw", (20, 7, 7)),
        ((84, 84), "hw", (1, 84, 84)),
        ((2, 3, 4), "flat", (24,)),
    ],
)
def test_image_layouts_are_recognised(shape, layout, seen):
    observations = Layout(Box(0, 255, shape, np.uint8), "obs")
    layouts = image_layouts(observations, "auto")
    assert layouts == {"obs": layout}
    image = Inputs(observations, layouts, False)({"obs": torch.full((1, *shape), 255, dtype=torch.uint8)})[
        "obs"
    ]
    assert image.shape[1:] == seen
    assert (image == 1).all()


def test_a_wrong_image_layout_is_named():
    observations = Layout(Dict(camera=Box(0, 1, (8, 8, 3))), "obs")
    with pytest.raises(InputError, match=r"Did you mean 'obs\.camera'"):
        image_layouts(observations, {"camera": "chw"})
    with pytest.raises(InputError, match="does not fit"):
        image_layouts(observations, "hw")


@pytest.mark.parametrize(("shape", "layout"), [((16, 128), "flat"), ((8, 8, 6), "chw")])
def test_stacked_frames_lie_along_the_first_axis(shape, layout):
    observations = Layout(Box(0, 255, shape, np.uint8), "obs")
    assert (
        image_layouts(observations, "auto", {"obs"}) == {"obs": layout} != image_layouts(observations, "auto")
    )
