# @package _global_
# PPO in a learned simulator, from the cloned logging controller. It is what env=graph uses without agent=.
defaults:
  - override /env: graph
  - override /agent: ppo

steps: 2000000
pretrain:
  updates: 300
agent:
  lr: 3e-3
  gamma: 0.98
  rollout_steps: 32
  batch_size: 1024
  epochs: 4
  gae_lambda: 0.9
  entropy_coef: 0.01
  schedules:
    lr: {to: 0}
    entropy_coef: {to: 0}
eval:
  episodes: 256
  num_envs: 256
