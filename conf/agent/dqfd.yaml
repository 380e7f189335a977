# @package _global_
# Deep Q-learning from demonstrations. It needs dataset=.
defaults:
  - dqn
  - _self_
  - override /memory: demonstrations

agent:
  _target_: dqfd
  warmup: 0
  margin: 0.8  # by which a demonstrated action's value must beat the others
  margin_coef: 1.0
  weight_decay: 1e-5
  epsilon: 0.05
  schedules:
    epsilon: {to: 0.01}
pretrain:
  updates: 5000
