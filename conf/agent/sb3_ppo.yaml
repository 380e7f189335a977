# @package _global_
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: sb3_ppo
  lr: 3e-4
  gamma: 0.99
  rollout_steps: 2048  # steps of each env copy between rounds of updates
  batch_size: 64
  epochs: 10
  gae_lambda: 0.95
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
  normalize_advantage: true
  max_grad_norm: 0.5
  adam_eps: 1e-5
  exploration: own  # or gsde
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules: {}
