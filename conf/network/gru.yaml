# `auto` with a GRU, for ppo, a2c and dqn.
defaults:
  - lstm
  - _self_

recurrent: gru
