defaults:
  - mlp
  - _self_

_target_: cnn
convs: auto  # or [[channels, kernel, stride], ...]; auto is the Nature CNN, or a smaller one under 36 pixels
image_width: 512  # the dense layer after the convolutions
hidden: []  # dense layers after all inputs have joined
