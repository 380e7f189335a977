# The run's dataset, mixed with replay.
defaults:
  - prioritized
  - _self_

_target_: demonstrations
share: 0.25  # of each batch that comes from the dataset
prioritized: true
