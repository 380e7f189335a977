# @package _global_
# A2C on CartPole-v1.
defaults:
  - override /agent: a2c

steps: 200000
env:
  id: CartPole-v1
  num_envs: 32
agent:
  lr: 2e-3
  rollout_steps: 8
  gamma: 0.98
  schedules:
    lr: {to: 0}
eval:
  final_episodes: 100
  num_envs: 50
