steps: 128
episodes: null
stop:
  return: null
seed: 0
name: null
run_dir: controller
sweep_dir: null
init_from: null
dataset: null
pretrain:
  updates: 2
device: auto
threads: auto
compile: false
precision: auto
log_level: info
log_every: auto
profile: false
callback: {}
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
tracking:
  enabled: false
  uri: null
  experiment: ${env.id}
  tags: {}
  tensorboard: false
  metrics:
  - '*'
env:
  _target_: graph
  id: graph
  model: fit
  control: valve
  reward: reward.py
  graph: null
  num_envs: 8
  horizon: 6
  starts: auto
  members: first
  penalty: 1.0
  rate_limit: null
  tunable: {}
  allow_unexplored: false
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
agent:
  _target_: ppo
  lr: 0.003
  gamma: 0.98
  rollout_steps: 8
  batch_size: 32
  epochs: 1
  gae_lambda: 0.9
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.01
  normalize_advantage: true
  log_std: 0.0
  distribution: gaussian
  components: 4
  exploration: own
  share_network: auto
  optimizer: adam
  max_grad_norm: 0.5
  adam_eps: 1.0e-05
  normalize_obs: true
  normalize_reward: true
  schedules:
    lr:
      to: 0
    entropy_coef:
      to: 0
