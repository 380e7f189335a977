# @package _global_
# PPO on Acrobot-v1.
defaults:
  - override /agent: ppo

steps: 400000
env:
  id: Acrobot-v1
  num_envs: 16
agent:
  lr: 1e-3
  rollout_steps: 128
  batch_size: 256
  epochs: 6
  gae_lambda: 0.94
  schedules:
    lr: {to: 0}
eval:
  episodes: 20
  final_episodes: 100
  num_envs: 50
