# `auto` with an LSTM, for ppo, a2c and dqn.
defaults:
  - auto
  - _self_

recurrent: lstm
hidden: [64]
init: orthogonal
