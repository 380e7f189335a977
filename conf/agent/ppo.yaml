# @package _global_
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: ppo
  lr: 3e-4
  gamma: 0.99
  rollout_steps: 2048  # steps of each env copy between rounds of updates
  batch_size: 64
  epochs: 10  # passes over each rollout
  gae_lambda: 0.95
  clip: 0.2
  value_coef: 0.5
  entropy_coef: 0.0
  normalize_advantage: true
  log_std: 0.0  # where a Gaussian's spread starts; bounded actions span [-1, 1]
  distribution: gaussian  # for Box actions; or squashed, beta or mixture
  components: 4  # of a mixture
  exploration: own  # or gsde
  share_network: auto  # one network under actor and critic; auto shares one with images or recurrence
  optimizer: adam
  max_grad_norm: 0.5
  adam_eps: 1e-5
  normalize_obs: true
  normalize_reward: true
  schedules: {}
