# @package _global_
# Soft actor-critic, for discrete actions.
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: discrete_sac
  lr: 5e-4
  gamma: 0.99
  rollout_steps: 4  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 128
  warmup: 1000  # random steps before learning starts
  n_step: 3
  tau: 0.02  # how far the targets move towards the networks
  target_every: null  # env steps between those moves; null moves them after each update
  temperature: 0.1  # the entropy's weight, or where it starts if it is learned
  learn_temperature: true
  entropy_share: 0.5  # the target entropy, as a share of the most that the allowed choices can have
  exploration: own  # or epsilon or parameter
  optimizer: adam
  max_grad_norm: null
  normalize_obs: false
  normalize_reward: false
  schedules: {}
