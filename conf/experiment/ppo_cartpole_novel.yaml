# @package _global_
# PPO with an LSTM on CartPole-v1, with the velocities hidden.
defaults:
  - override /agent: ppo
  - override /network: lstm

steps: 99840
env:
  id: CartPole-v1
  num_envs: 8
  preprocess:
    obs: [{select: [0, 2]}]
agent:
  lr: 2e-3
  gamma: 0.98
  rollout_steps: 32
  batch_size: 256
  epochs: 10
  gae_lambda: 0.8
  schedules:
    lr: {to: 0}
eval:
  final_episodes: 100
  num_envs: 50
