# A GRU whose summary of the past is added to the present's features, as their context.
defaults:
  - layers
  - _self_

activation: swish
layers:
  - {type: dense, size: 64}
  - {type: residual, layers: [{type: gru, size: 64}]}
hidden: [64]
