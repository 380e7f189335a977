"""Return estimators. A time limit (`truncated`) bootstraps; an ending (`terminated`) does not."""

import torch
from torch import Tensor


def backward_scan(terms: Tensor, decays: Tensor) -> Tensor:
    """Solve `x[t] = terms[t] + decays[t] * x[t + 1]`, with zero after the end. Both are `[time, ...]`.

    Each pass doubles the span that is summed, so a rollout of T steps takes log2(T) passes.
    """
    span, steps, decays = 1, len(terms), decays[:-1]
    while span < steps:
        terms = torch.cat([terms[:-span].addcmul(decays, terms[span:]), terms[-span:]])
        decays = decays[:-span] * decays[span:]
        span *= 2
    return terms


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: Tensor | float,
    lam: Tensor | float,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016, equation 16). Tensors are `[time, ...]`."""
    errors = reward + gamma * next_value * ~terminated - value
    return backward_scan(errors, gamma * lam * ~(terminated | truncated))


def vtrace(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    ratio: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: Tensor | float,
    rho_clip: Tensor | float,
    trace_clip: Tensor | float,
    lam: Tensor | float,
) -> tuple[Tensor, Tensor]:
    """Value targets (Espeholt et al. 2018, equation 1), and weighted advantages (their section 4.2).

    Tensors are `[time, ...]`. `ratio` is each action's chance now, over its chance when it was taken.
    """
    rho, trace = ratio.clamp(max=rho_clip), lam * ratio.clamp(max=trace_clip)
    discount = gamma * ~(terminated | truncated)
    errors = reward + gamma * next_value * ~terminated - value
    corrections = backward_scan(rho * errors, discount * trace)
    later = torch.cat([corrections[1:], torch.zeros_like(corrections[:1])])
    return value + corrections, rho * (errors + discount * later)


def n_step_return(
    rewards: Tensor, steps: Tensor, terminated: Tensor, next_value: Tensor, gamma: Tensor
) -> Tensor:
    """The discounted sum of `rewards`, `[batch, n]`, plus the value of the state `steps` steps later."""
    if rewards.shape[1] == 1:
        return rewards[:, 0] + gamma * next_value * ~terminated
    discounts = gamma ** torch.arange(rewards.shape[1], device=rewards.device)
    return (rewards * discounts).sum(1) + gamma**steps * next_value * ~terminated
