# @package _global_
# sb3-contrib's CrossQ on Pendulum-v1, tuned to be quick.
defaults:
  - override /agent: sb3_crossq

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
  n_step: 3
  temperature: 0.2
  policy_kwargs:
    net_arch: {qf: [128, 128]}
network:
  hidden: [64, 64]
eval:
  every: 1000
  episodes: 100
  final_episodes: 100
  num_envs: 50
