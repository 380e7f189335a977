_target_: mlp
hidden: [256, 256]
activation: relu
slope: 0.01  # of leaky_relu
init: uniform
layer_norm: false
