defaults:
  - cnn
  - _self_

_target_: auto
hidden: [256, 256]
embed_above: 256  # categories with more values than this are embedded; smaller ones are one-hot
embedding_width: 32
recurrent: null  # gru or lstm, between the encoders and the dense layers
recurrent_width: 64
