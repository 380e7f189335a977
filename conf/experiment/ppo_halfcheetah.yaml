# @package _global_
# PPO on HalfCheetah-v5. It needs the mujoco extra.
defaults:
  - override /agent: ppo

steps: 1000000
env:
  id: HalfCheetah-v5
  num_envs: 8
agent:
  lr: 3e-4
  gamma: 0.98
  rollout_steps: 256
  batch_size: 256
  gae_lambda: 0.92
  log_std: -1.5
  schedules:
    lr: {to: 0}
network:
  activation: relu
eval:
  episodes: 5
  final_episodes: 100
  num_envs: 50
