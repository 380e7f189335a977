# @package _global_
# Stable-Baselines3's PPO on CartPole-v1, tuned to be quick.
defaults:
  - override /agent: sb3_ppo

steps: 100000
stop:
  return: 498
env:
  id: CartPole-v1
  num_envs: 8
agent:
  lr: 1e-3
  gamma: 0.98
  rollout_steps: 32
  batch_size: 256
  epochs: 20
  gae_lambda: 0.8
  schedules:
    lr: {to: 0}
    clip: {to: 0}
eval:
  every: 5000
  episodes: 30
  final_episodes: 100
  num_envs: 50
