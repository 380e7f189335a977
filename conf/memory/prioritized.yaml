defaults:
  - replay
  - _self_

_target_: prioritized
alpha: 0.6  # the power of the error that a row's chance follows; 0 is uniform
beta: 0.4  # how much of that bias the importance weights undo
floor: 1e-3  # added to every error
schedules:
  beta: {to: 1.0}
