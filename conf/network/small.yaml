# `auto`, sized for on-policy agents.
defaults:
  - auto
  - _self_

hidden: [64, 64]
activation: tanh
init: orthogonal
