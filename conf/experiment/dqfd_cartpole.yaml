# @package _global_
# DQfD on CartPole-v1, with dataset= of a solved run.
defaults:
  - override /agent: dqfd

steps: 30000
env:
  id: CartPole-v1
  num_envs: 4
agent:
  lr: 2e-3
  updates: 4
  n_step: 10
  normalize_obs: true
  schedules:
    lr: {to: 0}
pretrain:
  updates: 2000
network:
  hidden: [64, 64]
eval:
  episodes: 30
  final_episodes: 100
  num_envs: 50
