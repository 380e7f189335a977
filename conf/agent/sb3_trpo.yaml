# @package _global_
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: sb3_trpo
  lr: 1e-3  # the critic's
  gamma: 0.99
  rollout_steps: 2048  # steps of each env copy between rounds of updates
  batch_size: 128
  epochs: 10  # the critic's passes over each rollout
  gae_lambda: 0.95
  target_kl: 0.01
  normalize_advantage: true
  adam_eps: 1e-5
  exploration: own  # or gsde
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules: {}
