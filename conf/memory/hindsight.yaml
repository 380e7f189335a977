defaults:
  - replay
  - _self_

_target_: hindsight
share: 0.8  # of the rows that get another goal
goal: future  # any that the episode reached from that row on; or final
