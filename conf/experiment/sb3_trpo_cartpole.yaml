# @package _global_
# sb3-contrib's TRPO on CartPole-v1, tuned to be quick.
defaults:
  - override /agent: sb3_trpo

steps: 150000
stop:
  return: 498
env:
  id: CartPole-v1
  num_envs: 8
agent:
  lr: 3e-3
  rollout_steps: 128
  batch_size: 512
  gae_lambda: 0.98
  kwargs:
    cg_damping: 1e-3
eval:
  every: 5000
  episodes: 30
  final_episodes: 100
  num_envs: 50
