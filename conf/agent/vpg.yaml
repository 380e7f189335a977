# @package _global_
# The vanilla policy gradient with a learned baseline: one unclipped update on each long rollout.
defaults:
  - ppo
  - _self_

agent:
  _target_: vpg
  lr: 3e-3
  rollout_steps: 512
  batch_size: all
  epochs: 1
  gae_lambda: 1.0
  clip: null
