"""Optimiser steps on flat tensors, in place. Every number is a tensor, so changing one compiles nothing."""

import torch
from torch import Tensor


def _once(*scalars: Tensor) -> Tensor:
    """Compiled code works a scalar out again for every few elements, unless it is stored with another."""
    return torch.stack(scalars)


def clip_by_norm(grad: Tensor, max_norm: Tensor) -> Tensor:
    """`grad`, scaled down to a length of `max_norm` if it is longer."""
    norm = grad.square().sum().sqrt()
    return grad * _once((max_norm / (norm + 1e-6)).clamp(max=1.0), norm)[0]


def adam_step(
    params: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    decayed: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
) -> None:
    """Kingma and Ba 2015, algorithm 1. `decayed` holds beta1^t and beta2^t, and starts as two ones."""
    decayed.mul_(torch.stack([beta1, beta2]))
    mean.lerp_(grad, 1 - beta1)
    square.lerp_(grad.square(), 1 - beta2)
    rate, unbias = _once(lr / (1 - decayed[0]), (1 - decayed[1]).rsqrt())
    params.sub_(rate * mean / (square.sqrt() * unbias + eps))


def rmsprop_scale(grad: Tensor, square: Tensor, decay: Tensor, eps: Tensor) -> Tensor:
    """`grad` over the root of its running mean `square`, which is updated. An SGD step follows."""
    square.lerp_(grad.square(), 1 - decay)
    return grad / (square.sqrt() + eps)


def sgd_step(params: Tensor, grad: Tensor, velocity: Tensor, lr: Tensor, momentum: Tensor) -> None:
    velocity.mul_(momentum).add_(grad)
    params.sub_(lr * velocity)
