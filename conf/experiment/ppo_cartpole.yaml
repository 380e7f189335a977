# @package _global_
# PPO on CartPole-v1, with RL Baselines3 Zoo's settings.
defaults:
  - override /agent: ppo

steps: 100000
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
  normalize_obs: false
  normalize_reward: false
  schedules:
    lr: {to: 0}
    clip: {to: 0}
eval:
  every: 25000  # a solved episode is 500 steps long, so ten evaluations would add a third to the run
  final_episodes: 100
  num_envs: 100
