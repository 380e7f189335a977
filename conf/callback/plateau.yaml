plateau:
  _target_: plateau
  patience: 5  # periodic evaluations without a gain
  min_gain: 0.0  # a smaller gain does not count
