# @package _global_
# Independent random trials.
defaults:
  - tpe
  - _self_

search:
  sampler: random
