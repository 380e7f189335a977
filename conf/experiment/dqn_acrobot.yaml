# @package _global_
# DQN on Acrobot-v1.
defaults:
  - override /agent: dqn

steps: 100000
env:
  id: Acrobot-v1
  num_envs: 4
agent:
  lr: 1e-3
  rollout_steps: 4
  updates: 4
  target_every: 250
  schedules:
    epsilon: {to: 0.1, over: 0.12}
    lr: {to: 0}
network:
  hidden: [128, 128]
memory:
  capacity: 50000
eval:
  episodes: 20
  final_episodes: 100
  num_envs: 50
