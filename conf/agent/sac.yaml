# @package _global_
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: sac
  lr: 3e-4
  gamma: 0.99
  rollout_steps: 1  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 256
  warmup: 100  # random steps before learning starts
  n_step: 1
  tau: 0.005  # how far the targets move towards the critics
  target_every: null  # env steps between those moves; null moves them after each update
  temperature: 1.0  # the entropy's weight, or where it starts if it is learned
  learn_temperature: true
  target_entropy: auto  # minus the number of action elements
  exploration: own  # or gsde, gaussian, ou or parameter
  optimizer: adam
  max_grad_norm: null
  normalize_obs: false
  normalize_reward: false
  schedules: {}
