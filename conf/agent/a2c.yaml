# @package _global_
# Advantage actor-critic: PPO with short rollouts and one unclipped update on each.
defaults:
  - ppo
  - _self_

agent:
  _target_: a2c
  lr: 7e-4
  rollout_steps: 5
  batch_size: all
  epochs: 1
  gae_lambda: 1.0
  clip: null
  normalize_advantage: false
  optimizer: rmsprop
