# `auto`, sized and smoothed for the nodes of a decision graph.
defaults:
  - auto
  - _self_

hidden: [64, 64]
activation: swish
init: he_uniform
