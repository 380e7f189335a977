# @package _global_
# Behaviour cloning on CartPole-v1, with dataset= of a solved run.
defaults:
  - override /agent: bc

steps: 100000
env:
  id: CartPole-v1
network:
  hidden: [64, 64]
eval:
  every: 50000
  final_episodes: 100
  num_envs: 50
