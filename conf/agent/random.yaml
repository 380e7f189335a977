# @package _global_
# Any allowed action, with equal chances.
defaults:
  - override /memory: rollout

agent:
  _target_: random
  rollout_steps: 256
