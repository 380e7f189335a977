# @package _global_
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: sb3_td3
  lr: 1e-3
  gamma: 0.99
  rollout_steps: 1  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 256
  warmup: 100  # random steps before learning starts
  n_step: 1
  tau: 0.005
  policy_delay: 2
  target_noise: 0.2
  target_noise_clip: 0.5
  exploration: own  # none after the warm-up; or gaussian or ou, of the scale `noise`
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules: {}

network:
  hidden: [400, 300]
