# @package _global_
# The vanilla policy gradient on CartPole-v1.
defaults:
  - override /agent: vpg

steps: 100000
env:
  id: CartPole-v1
  num_envs: 8
agent:
  lr: 5e-3
  rollout_steps: 128
  gamma: 0.98
  schedules:
    lr: {to: 0}
eval:
  final_episodes: 100
  num_envs: 50
