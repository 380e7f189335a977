steps: 64
episodes: null
stop:
  return: null
seed: 0
name: null
run_dir: run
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
callback:
  plateau:
    _target_: plateau
    patience: 5
    min_gain: 0.0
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
tracking:
  enabled: false
  uri: null
  experiment: ${env.id}
  tags: {}
  tensorboard: false
  metrics:
  - '*'
env:
  _target_: gymnasium
  id: stored_env:Short-v0
  num_envs: 1
  kwargs: {}
  max_episode_steps: null
  workers: 0
  timeout: 600
  image_layout: auto
  wrappers: []
  action_mask: auto
  action_repeat: 1
  preprocess: {}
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
agent:
  _target_: sac
  lr: 0.0003
  gamma: 0.99
  rollout_steps: 16
  updates: 2
  batch_size: 8
  warmup: 16
  n_step: 1
  tau: 0.005
  target_every: null
  temperature: 1.0
  learn_temperature: true
  target_entropy: auto
  exploration: own
  optimizer: adam
  max_grad_norm: null
  normalize_obs: false
  normalize_reward: false
  schedules: {}
