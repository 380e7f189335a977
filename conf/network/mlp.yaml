_target_: mlp
hidden: [256, 256]
activation: relu  # relu, tanh, elu, gelu or swish
init: uniform  # or orthogonal
layer_norm: false
