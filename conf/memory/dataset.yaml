# The run's dataset alone, drawn uniformly.
defaults:
  - replay
  - _self_

_target_: demonstrations
share: 1.0
