# Dense residual blocks.
defaults:
  - layers
  - _self_

activation: swish
layers:
  - {type: dense, size: 64, activation: linear}
  - &block
    type: residual
    layers: [{type: dense, size: 64}, {type: dense, size: 64, activation: linear}]
  - *block
hidden: []
