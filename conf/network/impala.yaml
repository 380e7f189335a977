# The residual CNN of Espeholt et al. 2018.
defaults:
  - layers
  - _self_

streams:
  image:
    - {type: conv, size: 16, kernel: 3, padding: 1, activation: linear}
    - &pool {type: pool, kernel: 3, stride: 2, padding: 1}
    - &narrow
      type: residual
      layers:
        - &relu {type: activation, activation: relu}
        - {type: conv, size: 16, kernel: 3, padding: 1}
        - {type: conv, size: 16, kernel: 3, padding: 1, activation: linear}
    - *narrow
    - &wide_conv {type: conv, size: 32, kernel: 3, padding: 1, activation: linear}
    - *pool
    - &wide
      type: residual
      layers:
        - *relu
        - {type: conv, size: 32, kernel: 3, padding: 1}
        - *wide_conv
    - *wide
    - *wide_conv
    - *pool
    - *wide
    - *wide
    - *relu
hidden: [256]
