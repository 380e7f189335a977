# @package _global_
defaults:
  - override /network: auto
  - override /memory: replay

agent:
  _target_: sb3_sac
  lr: 3e-4
  gamma: 0.99
  rollout_steps: 1  # steps of each env copy between rounds of updates
  updates: 1  # in each round
  batch_size: 256
  warmup: 100  # random steps before learning starts
  n_step: 1
  tau: 0.005
  temperature: 1.0  # the entropy's weight, or where it starts if it is learned
  learn_temperature: true
  target_entropy: auto
  exploration: own  # or gsde, gaussian or ou
  normalize_obs: false  # these two use VecNormalize, whose other arguments go in `vecnormalize`
  normalize_reward: false
  kwargs: {}  # more arguments for the algorithm, under SB3's names
  policy_kwargs: {}
  schedules: {}
