# @package _global_
# Ape-X on CartPole-v1. Add source=ray for two actors.
defaults:
  - override /agent: apex

steps: 100000
env:
  id: CartPole-v1
  num_envs: 8
network:
  hidden: [64, 64]
agent:
  lr: 3e-3
  gamma: 0.995
  n_step: 10
  batch_size: 64
  replay_ratio: 4.0
  rollout_steps: 32
  target_every: 500
  schedules:
    lr: {to: 1e-4}
memory:
  capacity: 100000
eval:
  episodes: 50  # it can drift off the track in a few episodes of many
  final_episodes: 100
  num_envs: 50
