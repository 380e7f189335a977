# @package _global_
# sb3-contrib's QR-DQN on CartPole-v1, tuned to be quick.
defaults:
  - override /agent: sb3_qrdqn

steps: 80000
stop:
  return: 498
env:
  id: CartPole-v1
  num_envs: 8
agent:
  lr: 2.3e-3
  rollout_steps: 32
  updates: 96
  batch_size: 128
  warmup: 1000
  n_step: 3
  target_every: 256
  policy_kwargs:
    n_quantiles: 10
  schedules:
    epsilon: {to: 0.04, over: 0.1}
network:
  hidden: [128, 128]
eval:
  every: 2000
  episodes: 30
  final_episodes: 100
  num_envs: 50
