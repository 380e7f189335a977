defaults:
  - mlp
  - _self_

_target_: layers
streams: {}  # the layers of each input, by its name or as image, vector or categories
layers: []  # after the streams have joined
hidden: [64, 64]  # dense layers after those
