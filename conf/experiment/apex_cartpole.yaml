# @package _global_
# Ape-X on CartPole-v1. Add source=ray for two actors.
defaults:
  - override /agent: apex

steps: 100000
env:
  id: CartPole-v1
  num_envs: 4
agent:
  lr: 1e-3
  rollout_steps: 32
  target_every: 500
  schedules:
    lr: {to: 1e-4}
memory:
  capacity: 100000
eval:
  every: 5000  # its score swings from one round to the next
  final_episodes: 100
  num_envs: 50
