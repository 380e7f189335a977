steps: 64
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
  every: 32
  episodes: 2
  final_episodes: null
  num_envs: 10
  max_steps: null
  seed: 1000000
  metric: return
  select: best
checkpoint:
  every: 32
  keep: 1
dataset: null
pretrain:
  updates: 0
name: null
run_dir: run
init_from: null
log_level: info
tracking:
  enabled: false
  uri: null
  experiment: stored_env:Short-v0
  tags: {}
  tensorboard: false
  metrics:
  - '*'
profile: false
env:
  _target_: gymnasium
  id: stored_env:Short-v0
  num_envs: 1
  image_layout: auto
  kwargs: {}
  max_episode_steps: null
  workers: 0
  timeout: 600.0
  wrappers: []
  action_mask: auto
  action_repeat: 1
  preprocess: {}
agent:
  _target_: sac
  schedules: {}
  lr: 0.0003
  gamma: 0.99
  batch_size: 8
  rollout_steps: 16
  max_grad_norm: null
  optimizer: adam
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_eps: 1.0e-08
  rmsprop_decay: 0.99
  rmsprop_eps: 1.0e-05
  momentum: 0.0
  weight_decay: 0.0
  normalize_obs: false
  normalize_reward: false
  clip_reward: null
  exploration: own
  noise_every: 16
  updates: 2
  warmup: 16
  n_step: 1
  tau: 0.005
  target_every: null
  offline: false
  epsilon: 0.1
  exploit: greedy
  noise: 0.1
  noise_theta: 0.15
  temperature: 1.0
  learn_temperature: true
  target_entropy: auto
  log_std: -3.0
network:
  _target_: auto
  hidden:
  - 2
  activation: relu
  slope: 0.01
  init: uniform
  layer_norm: false
  convs: auto
  image_width: 512
  embed_above: 256
  embedding_width: 32
  recurrent: null
  recurrent_width: 64
memory:
  _target_: replay
  capacity: 1000000
  sequence: auto
callback:
  plateau:
    _target_: plateau
    patience: 5
    min_gain: 0.0
