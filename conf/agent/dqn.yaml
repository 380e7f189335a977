# @package _global_
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: dqn
  lr: 5e-4
  gamma: 0.99
  rollout_steps: 4  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 128
  warmup: 1000  # random steps before learning starts
  n_step: 3
  double: true
  dueling: false
  tau: 1.0  # how far the target moves towards the network
  target_every: 500  # env steps between those moves; null moves it after each update
  epsilon: 1.0  # the chance of a random action
  exploit: greedy  # otherwise; or sample, from the softmax of the values, or random
  exploration: own  # which is epsilon; or parameter
  optimizer: adam
  max_grad_norm: 10.0
  normalize_obs: false
  normalize_reward: false
  schedules:
    epsilon: {to: 0.05, over: 0.2}
