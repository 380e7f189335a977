steps: 128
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
  every: 64
  episodes: 8
  final_episodes: null
  num_envs: 256
  max_steps: null
  seed: 1000000
  metric: return
  select: best
checkpoint:
  every: auto
  keep: 1
dataset: null
pretrain:
  updates: 2
name: null
run_dir: controller
init_from: null
log_level: info
tracking:
  enabled: false
  uri: null
  experiment: graph
  tags: {}
  tensorboard: false
  metrics:
  - '*'
profile: false
env:
  _target_: graph
  id: graph
  num_envs: 8
  image_layout: auto
  model: fit
  control: valve
  reward: reward.py
  graph: null
  horizon: 6
  starts: auto
  members: first
  penalty: 1.0
  rate_limit: null
  tunable: {}
  allow_unexplored: false
  training: true
agent:
  _target_: ppo
  schedules:
    lr:
      to: 0.0
      over: 1.0
      after: 0.0
      points: []
      shape: linear
      power: 2.0
    entropy_coef:
      to: 0.0
      over: 1.0
      after: 0.0
      points: []
      shape: linear
      power: 2.0
  lr: 0.003
  gamma: 0.98
  batch_size: 32
  rollout_steps: 8
  max_grad_norm: 0.5
  optimizer: adam
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_eps: 1.0e-05
  rmsprop_decay: 0.99
  rmsprop_eps: 1.0e-05
  momentum: 0.0
  weight_decay: 0.0
  normalize_obs: true
  normalize_reward: true
  clip_reward: null
  exploration: own
  noise_every: 16
  epochs: 1
  gae_lambda: 0.9
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.01
  normalize_advantage: true
  log_std: 0.0
  share_network: auto
  distribution: gaussian
  components: 4
network:
  _target_: auto
  hidden:
  - 2
  activation: tanh
  slope: 0.01
  init: orthogonal
  layer_norm: false
  convs: auto
  image_width: 512
  embed_above: 256
  embedding_width: 32
  recurrent: null
  recurrent_width: 64
memory:
  _target_: rollout
  sequence: auto
callback: {}
