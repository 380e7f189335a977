# @package _global_
# DQfD on MountainCar-v0, with dataset= of 20 good episodes.
defaults:
  - override /agent: dqfd

steps: 60000
env:
  id: MountainCar-v0
  num_envs: 4
agent:
  lr: 4e-3
  gamma: 0.98
  rollout_steps: 4
  updates: 4
  n_step: 5
  target_every: 1000
  normalize_obs: true
  schedules:
    lr: {to: 0}
    margin_coef: {to: 0, over: 0.5}  # so that it can do better than the demonstrations
network:
  hidden: [64, 64]
memory:
  capacity: 20000
eval:
  episodes: 50
  final_episodes: 100
  num_envs: 50
