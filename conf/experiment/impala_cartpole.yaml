# @package _global_
# IMPALA on CartPole-v1. Add source=ray for two actors.
defaults:
  - override /agent: impala

steps: 400000
env:
  id: CartPole-v1
  num_envs: 8
agent:
  lr: 2e-3
  gamma: 0.98
  entropy_coef: 0.001
  schedules:
    lr: {to: 0}
eval:
  final_episodes: 100
  num_envs: 50
