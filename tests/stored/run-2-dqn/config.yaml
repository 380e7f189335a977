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
  select: last
checkpoint:
  every: auto
  keep: 1
dataset: null
pretrain:
  updates: 0
name: null
run_dir: run-2-dqn
init_from: null
log_level: error
tracking:
  enabled: false
  uri: null
  experiment: CartPole-v1
  tags: {}
  tensorboard: false
  metrics:
  - '*'
profile: false
env:
  _target_: gymnasium
  id: CartPole-v1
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
  _target_: dqn
  schedules:
    epsilon:
      to: 0.05
      over: 0.2
      after: 0.0
      points: []
      shape: linear
      power: 2.0
  lr: 0.0005
  gamma: 0.99
  batch_size: 16
  rollout_steps: 16
  max_grad_norm: 10.0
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
  n_step: 2
  tau: 1.0
  target_every: 500
  offline: false
  epsilon: 1.0
  exploit: greedy
  noise: 0.1
  noise_theta: 0.15
  double: true
  dueling: false
  margin: 0.8
  margin_coef: 0.0
network:
  _target_: auto
  hidden:
  - 4
  activation: relu
  slope: 0.01
  init: orthogonal
  layer_norm: false
  convs: auto
  image_width: 512
  embed_above: 256
  embedding_width: 32
  recurrent: gru
  recurrent_width: 4
memory:
  _target_: prioritized
  schedules:
    beta:
      to: 1.0
      over: 1.0
      after: 0.0
      points: []
      shape: linear
      power: 2.0
  capacity: 1000000
  sequence: auto
  alpha: 0.6
  beta: 0.4
  floor: 0.001
callback: {}
