# @package _global_
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: sb3_dqn
  lr: 1e-4
  gamma: 0.99
  rollout_steps: 4  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 32
  warmup: 100  # random steps before learning starts
  n_step: 1
  tau: 1.0
  target_every: 10000  # env steps
  epsilon: 1.0
  max_grad_norm: 10.0
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules:
    epsilon: {to: 0.05, over: 0.1}

network:
  hidden: [64, 64]
