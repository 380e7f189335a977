steps: 20
episodes: null
stop:
  return: null
seed: 0
name: null
run_dir: fit
sweep_dir: null
init_from: null
dataset: null
pretrain:
  updates: 0
device: auto
threads: auto
compile: false
precision: auto
log_level: info
log_every: auto
profile: false
callback: {}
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
tracking:
  enabled: false
  uri: null
  experiment: ${env.id}
  tags: {}
  tensorboard: false
  metrics:
  - '*'
env:
  _target_: logs
  id: logs
  graph: graph.yaml
  data:
  - logs.npz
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
agent:
  _target_: likelihood
  lr: 0.005
  rollout_steps: 10
  batch_size: 32
  horizon: 2
  members: 2
  components: 1
  predict: change
  rollout_coef: 0.0
  patience: 8
  networks: {}
  optimizer: adamw
  weight_decay: 0.02
  max_grad_norm: 10.0
  schedules:
    lr:
      to: 2.0e-05
      shape: polynomial
    rollout_coef:
      to: 1.0
      after: 0.3
      over: 0.1
