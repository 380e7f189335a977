# @package _global_
# sb3-contrib's TQC on Pendulum-v1, tuned to be quick.
defaults:
  - override /agent: sb3_tqc

steps: 12000
stop:
  return: -165
env:
  id: Pendulum-v1
  num_envs: 8
agent:
  lr: 3e-3
  gamma: 0.98
  rollout_steps: 4
  updates: 12
  batch_size: 128
  warmup: 1000
  tau: 0.02
  n_step: 3
  temperature: 0.2
  policy_kwargs:
    n_quantiles: 10
  kwargs:
    top_quantiles_to_drop_per_net: 1
network:
  hidden: [64, 64]
eval:
  every: 1000
  episodes: 100
  final_episodes: 100
  num_envs: 50
