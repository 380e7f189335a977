# The CNN of Mnih et al. 2015, whatever the image's size.
defaults:
  - cnn
  - _self_

convs: [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
init: orthogonal
