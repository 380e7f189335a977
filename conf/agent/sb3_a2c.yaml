# @package _global_
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: sb3_a2c
  lr: 7e-4
  gamma: 0.99
  rollout_steps: 5  # steps of each env copy between rounds of updates
  batch_size: all
  gae_lambda: 1.0
  value_coef: 0.5
  entropy_coef: 0.0
  normalize_advantage: false
  max_grad_norm: 0.5
  optimizer: rmsprop
  adam_eps: 1e-5
  exploration: own  # or gsde
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules: {}
