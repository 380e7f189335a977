"""Pure tensor maths."""

from rlx.ops.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Distribution,
    Gaussian,
    Mixture,
    Product,
    SquashedGaussian,
)
from rlx.ops.noise import Noise
from rlx.ops.returns import backward_scan, gae, n_step_return, vtrace

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "Gaussian",
    "Mixture",
    "Noise",
    "Product",
    "SquashedGaussian",
    "backward_scan",
    "gae",
    "n_step_return",
    "vtrace",
]
