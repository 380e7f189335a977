# @package _global_
# PPO on LunarLander-v3. It needs the box2d extra.
defaults:
  - override /agent: ppo

steps: 400000
env:
  id: LunarLander-v3
  num_envs: 16
agent:
  lr: 2e-3
  gamma: 0.995
  rollout_steps: 256
  batch_size: 256
  epochs: 8
  gae_lambda: 0.97
  entropy_coef: 0.005
  schedules:
    lr: {to: 0}
eval:
  final_episodes: 100
  num_envs: 50
