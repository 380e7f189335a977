# @package _global_
# One action at every step.
defaults:
  - override /memory: rollout

agent:
  _target_: constant
  rollout_steps: 256
  action: null  # in the env's units, or by leaf as in {action.valve: 1}; null is the value nearest zero
