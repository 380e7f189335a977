steps: 64
episodes: null
stop:
  return: null
seed: 1
device: auto
threads: auto
compile: false
precision: auto
log_every: auto
eval:
  every: null
  episodes: 2
  final_episodes: null
  num_envs: 10
  max_steps: null
  seed: 1000000
  metric: return
  select: best
checkpoint:
  every: 32
  keep: 2
name: seed=1
run_dir: sweep/runs/5ad13bc5b80b
init_from: null
log_level: info
tracking:
  enabled: false
  uri: null
  experiment: Taxi-v4
  tags: {}
env:
  _target_: gymnasium
  id: Taxi-v4
  num_envs: 1
  image_layout: auto
  kwargs: {}
  max_episode_steps: 8
  workers: 0
  timeout: 600.0
agent:
  _target_: ppo
  lr: 0.0003
  gamma: 0.99
  batch_size: 16
  rollout_steps: 16
  max_grad_norm: 0.5
  adam_beta1: 0.9
  adam_beta2: 0.999
  adam_eps: 1.0e-05
  normalize_obs: true
  normalize_reward: true
  schedules: {}
  epochs: 1
  gae_lambda: 0.95
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
  normalize_advantage: true
  log_std: 0.0
  share_network: auto
network:
  _target_: mlp
  hidden:
  - 1
  activation: relu
  init: uniform
  layer_norm: false
memory:
  _target_: rollout
