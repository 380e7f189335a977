# @package _global_
# Behaviour cloning. It needs dataset=, and `steps` counts the rows that it learns from.
defaults:
  - override /network: auto
  - override /memory: dataset

agent:
  _target_: bc
  offline: true
  lr: 1e-3
  rollout_steps: 512  # equal to updates times batch_size
  updates: 8
  batch_size: 64
  distribution: gaussian  # for Box actions; or squashed, beta or mixture
  components: 4  # of a mixture
  entropy_coef: 0.0
  optimizer: adam
  normalize_obs: true
  schedules:
    lr: {to: 0}
