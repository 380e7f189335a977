# @package _global_
# SAC on Pendulum-v1, with RL Baselines3 Zoo's settings.
defaults:
  - override /agent: sac

steps: 20000
env:
  id: Pendulum-v1
agent:
  lr: 1e-3
eval:
  episodes: 30
  final_episodes: 100
  num_envs: 50
