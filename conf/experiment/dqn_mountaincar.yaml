# @package _global_
# DQN on MountainCar-v0.
defaults:
  - override /agent: dqn

steps: 120000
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
    epsilon: {to: 0.02, over: 0.05}
    lr: {to: 0}
network:
  hidden: [64, 64]
memory:
  capacity: 20000
eval:
  episodes: 20
  final_episodes: 100
  num_envs: 50
