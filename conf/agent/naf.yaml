# @package _global_
# Normalised advantage functions: Q-learning for bounded Box actions.
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: naf
  lr: 1e-3
  gamma: 0.99
  rollout_steps: 1  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 256
  warmup: 1000  # random steps before learning starts
  n_step: 1
  tau: 0.005  # how far the targets move towards the networks
  target_every: null  # env steps between those moves; null moves them after each update
  exploration: gaussian  # or ou or parameter
  noise: 0.3  # its scale; actions span [-1, 1]
  optimizer: adam
  max_grad_norm: null
  normalize_obs: false
  normalize_reward: false
  schedules: {}
