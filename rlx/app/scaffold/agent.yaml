# @package _global_
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: template_name
  lr: 2e-3
  gamma: 0.99
  rollout_steps: 256  # steps of each env copy between updates
  batch_size: 256
  epochs: 1
  trace_decay: 0.95  # 0 trusts the critic, and 1 the rewards
  entropy_coef: 0.01
  max_grad_norm: 0.5
  normalize_obs: true
  normalize_reward: true
  schedules:
    lr: {to: 0}
