# @package _global_
# DDPG on Pendulum-v1.
defaults:
  - override /agent: ddpg

steps: 20000
env:
  id: Pendulum-v1
  num_envs: 4
agent:
  lr: 2e-3
  gamma: 0.98
  rollout_steps: 2
  updates: 8
  batch_size: 128
  tau: 0.01
network:
  hidden: [64, 64]
eval:
  episodes: 30
  final_episodes: 100
  num_envs: 50
