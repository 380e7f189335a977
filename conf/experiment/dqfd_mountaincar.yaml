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
  gamma: 0.995
  rollout_steps: 4
  updates: 8
  n_step: 5
  target_every: 400
  normalize_obs: true
  schedules:
    lr: {to: 0}
    margin_coef: {to: 0, over: 0.2}  # so that it can do better than the demonstrations
network:
  hidden: [64, 64]
memory:
  capacity: 20000
  share: 0.05
eval:
  episodes: 50
  final_episodes: 100
  num_envs: 50
