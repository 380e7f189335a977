steps: 20
episodes: null
stop:
  return: null
seed: 0
device: auto
threads: auto
compile: false
precision: auto
log_every: auto
eval:
  every: 10
  episodes: 10
  final_episodes: null
  num_envs: 10
  max_steps: null
  seed: 1000000
  metric: return
  select: last
checkpoint:
  every: auto
  keep: 1
dataset: null
pretrain:
  updates: 0
name: null
run_dir: fit
init_from: null
log_level: info
tracking:
  enabled: false
  uri: null
  experiment: logs
  tags: {}
  tensorboard: false
  metrics:
  - '*'
profile: false
env:
  _target_: logs
  id: logs
  num_envs: 1
  image_layout: auto
  graph: graph.yaml
  data:
  - logs.npz
agent:
  _target_: likelihood
  schedules:
    lr:
      to: 2.0e-05
      over: 1.0
      after: 0.0
      points: []
      shape: polynomial
      power: 2.0
    rollout_coef:
      to: 1.0
      over: 0.1
      after: 0.3
      points: []
      shape: linear
      power: 2.0
  lr: 0.005
  gamma: 1.0
  batch_size: 32
  rollout_steps: 10
  max_grad_norm: 10.0
  optimizer: adamw
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_eps: 1.0e-08
  rmsprop_decay: 0.99
  rmsprop_eps: 1.0e-05
  momentum: 0.0
  weight_decay: 0.02
  normalize_obs: false
  normalize_reward: false
  clip_reward: null
  exploration: own
  noise_every: 16
  members: 2
  components: 1
  predict: change
  horizon: 2
  rollout_coef: 0.0
  patience: 8
  networks: {}
network:
  _target_: auto
  hidden:
  - 2
  activation: swish
  slope: 0.01
  init: he_uniform
  layer_norm: false
  convs: auto
  image_width: 512
  embed_above: 256
  embedding_width: 32
  recurrent: null
  recurrent_width: 64
memory:
  _target_: windows
callback: {}
