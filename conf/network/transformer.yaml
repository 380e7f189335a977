# Self-attention over the observation's numbers, categories, rows or image patches.
defaults:
  - layers
  - _self_

streams:
  vector: &tokens
    - {type: tokens, size: 32}
  categories: *tokens
  image: *tokens
layers:
  - type: residual
    layers:
      - {type: norm}
      - {type: attention, heads: 4}
  - type: residual
    layers:
      - {type: norm}
      - {type: dense, size: 64, activation: gelu}
      - {type: dense, size: 32, activation: linear}
  - {type: norm}
  - {type: pool, mode: mean}
hidden: [64]
