"""Pure tensor maths."""

from rlx.ops.distributions import Bernoulli, Categorical, Distribution, Gaussian, Product, SquashedGaussian
from rlx.ops.noise import Noise
from rlx.ops.returns import backward_scan, gae, n_step_return

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Gaussian",
    "Noise",
    "Product",
    "SquashedGaussian",
    "backward_scan",
    "gae",
    "n_step_return",
]
