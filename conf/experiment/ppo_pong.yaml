# @package _global_
# PPO on Pong, with the usual Atari settings. For another game, set env.id.
defaults:
  - override /env: atari
  - override /agent: ppo
  - override /network: cnn

steps: 1e7
env:
  num_envs: 8
agent:
  lr: 2.5e-4
  rollout_steps: 128
  batch_size: 256
  epochs: 4
  clip: 0.1
  entropy_coef: 0.01
  clip_reward: 1.0
  normalize_obs: false
  normalize_reward: false
  schedules:
    lr: {to: 0}
    clip: {to: 0}
