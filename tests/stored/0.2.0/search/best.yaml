# @package _global_
defaults:
- override /env: null
- override /agent: null
- override /network: null
- override /memory: null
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
init_from: null
log_level: info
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
  _target_: ppo
  schedules: {}
  lr: 0.00593932
  gamma: 0.99
  batch_size: 16
  rollout_steps: 16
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
  gae_lambda: 0.95
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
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
