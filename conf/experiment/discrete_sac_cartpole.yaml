# @package _global_
# Discrete SAC on CartPole-v1.
defaults:
  - override /agent: discrete_sac

steps: 30000
env:
  id: CartPole-v1
  num_envs: 4
agent:
  lr: 2e-3
  updates: 4
  normalize_obs: true
network:
  hidden: [64, 64]
eval:
  final_episodes: 100
  num_envs: 50
