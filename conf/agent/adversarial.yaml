# @package _global_
# For `rlx fit`: adversarial imitation over sampled rollouts, from a start by likelihood.
defaults:
  - likelihood
  - _self_

agent:
  _target_: adversarial
  adversarial_coef: 0.0
  judge_width: 64
  schedules:
    rollout_coef: null
    adversarial_coef: {to: 3.0, after: 0.3, over: 0.1}
