# @package _global_
# PPO from pixels on ViZDoom's basic scenario, in minutes on one core.
defaults:
  - override /env: vizdoom
  - override /agent: ppo
  - override /network: cnn

steps: 25000
threads: 1
env:
  num_envs: 4
  kwargs:
    frame_skip: 8
  preprocess:
    # The band where the monster stands. It is faint, and as floats its pixels are normalised one by one.
    obs.screen: [{crop: [48, 0, 30, 160]}, grayscale, {resize: [10, 53]}, {scale: 0.004}]
    obs.gamevariables: [drop]
network:
  convs: [[16, 4, 2], [16, 3, 2]]
  image_width: 128
  init: orthogonal
agent:
  lr: 1e-3
  gamma: 0.95
  gae_lambda: 0.9
  rollout_steps: 64
  batch_size: 64
  epochs: 4
  entropy_coef: 0.01
  schedules:
    lr: {to: 0}
eval:
  num_envs: 2  # each copy is a process of its own
  final_episodes: 100
