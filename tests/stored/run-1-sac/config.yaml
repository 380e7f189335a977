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
  every: auto
  keep: 1
name: null
run_dir: run-1-sac
init_from: null
log_level: error
tracking:
  enabled: false
  uri: null
  experiment: Pendulum-v1
  tags: {}
env:
  _target_: gymnasium
  id: Pendulum-v1
  num_envs: 1
  image_layout: auto
  kwargs: {}
  max_episode_steps: null
  workers: 0
  timeout: 600.0
agent:
  _target_: sac
  lr: 0.0003
  gamma: 0.99
  batch_size: 16
  rollout_steps: 16
  max_grad_norm: null
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_eps: 1.0e-08
  normalize_obs: false
  normalize_reward: false
  schedules: {}
  updates: 1
  warmup: 16
  n_step: 1
  tau: 0.005
  target_every: null
  temperature: 1.0
  learn_temperature: true
  target_entropy: auto
network:
  _target_: auto
  hidden:
  - 8
  activation: relu
  init: uniform
  layer_norm: false
  convs: auto
  image_width: 512
  embed_above: 256
  embedding_width: 32
memory:
  _target_: replay
  capacity: 1000000
