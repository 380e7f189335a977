# @package _global_
# DQN on Pong, with the usual Atari settings. For another game, set env.id.
defaults:
  - override /env: atari
  - override /agent: dqn
  - override /network: cnn

steps: 1e7
agent:
  lr: 1e-4
  batch_size: 32
  warmup: 50000
  target_every: 1000
  clip_reward: 1.0
  schedules:
    epsilon: {to: 0.01, over: 0.1}
memory:
  capacity: 100000
