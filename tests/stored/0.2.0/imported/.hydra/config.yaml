steps: 32
episodes: null
stop:
  return: null
seed: 0
name: null
run_dir: imported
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
  id: CartPole-v1
  num_envs: 1
  kwargs: {}
  max_episode_steps: null
  workers: 0
  timeout: 600
  image_layout: auto
  wrappers: []
  action_mask: null
  action_repeat: 1
  preprocess: {}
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
agent:
  _target_: sb3_ppo
  lr: 0.0003
  gamma: 0.99
  rollout_steps: 16
  batch_size: 16
  epochs: 1
  gae_lambda: 0.95
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
  normalize_advantage: true
  max_grad_norm: 0.5
  adam_eps: 1.0e-05
  exploration: own
  normalize_obs: false
  normalize_reward: false
  kwargs: {}
  policy_kwargs: {}
  schedules: {}
