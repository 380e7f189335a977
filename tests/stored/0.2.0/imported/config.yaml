steps: 32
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
  every: auto
  episodes: 2
  final_episodes: null
  num_envs: 10
  max_steps: null
  seed: 1000000
  metric: return
  select: best
checkpoint:
  every: auto
  keep: 2
dataset: null
pretrain:
  updates: 0
name: null
run_dir: imported
init_from: null
log_level: info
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
  action_mask: null
  action_repeat: 1
  preprocess: {}
agent:
  _target_: sb3_ppo
  schedules: {}
  lr: 0.0003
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
  normalize_obs: false
  normalize_reward: false
  clip_reward: null
  exploration: own
  noise_every: null
  epochs: 1
  vecnormalize:
    clip_obs: 10.0
    clip_reward: 10.0
    epsilon: 1.0e-08
    gamma: null
    keys: null
  kwargs: {}
  policy_kwargs: {}
  gae_lambda: 0.95
  normalize_advantage: true
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
network:
  _target_: mlp
  hidden:
  - 2
  activation: tanh
  slope: 0.01
  init: orthogonal
  layer_norm: false
memory:
  _target_: rollout
  sequence: auto
callback: {}
