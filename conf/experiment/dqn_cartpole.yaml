# @package _global_
# DQN on CartPole-v1, with RL Baselines3 Zoo's settings.
defaults:
  - override /agent: dqn

steps: 50000
env:
  id: CartPole-v1
agent:
  lr: 2.3e-3
  rollout_steps: 256
  updates: 128
  batch_size: 64
  n_step: 1
  double: false
  target_every: 10
  schedules:
    epsilon: {to: 0.04, over: 0.16}
memory:
  capacity: 100000
eval:
  every: 2000  # DQN's score swings from one round to the next
  final_episodes: 100
  num_envs: 50
