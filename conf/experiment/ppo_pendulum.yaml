# @package _global_
# PPO on Pendulum-v1.
defaults:
  - override /agent: ppo

steps: 98304
env:
  id: Pendulum-v1
  num_envs: 8
agent:
  lr: 1e-3
  gamma: 0.95
  rollout_steps: 128
  batch_size: 128
  log_std: -0.5
  schedules:
    lr: {to: 0}
network:
  activation: relu
eval:
  episodes: 30
  final_episodes: 100
  num_envs: 50
