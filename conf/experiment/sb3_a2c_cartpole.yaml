# @package _global_
# Stable-Baselines3's A2C on CartPole-v1, tuned to be quick.
defaults:
  - override /agent: sb3_a2c

steps: 400000
stop:
  return: 498
env:
  id: CartPole-v1
  num_envs: 16
agent:
  lr: 1.5e-3
  rollout_steps: 8
eval:
  every: 10000
  episodes: 30
  final_episodes: 100
  num_envs: 50
