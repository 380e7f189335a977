# @package _global_
# For `rlx fit`: by the likelihood of each step, and then by the error of rollouts too.
defaults:
  - override /network: node
  - override /memory: windows

steps: 5000  # updates
eval:
  every: 250
  select: last  # each node keeps its own best weights
agent:
  _target_: likelihood
  lr: 5e-3
  rollout_steps: 50  # updates between chances to stop
  batch_size: 32  # windows for each member
  horizon: 4  # steps in a window
  members: 3  # of the ensemble, for each half of the logs
  components: 1  # of each number's mixture of normals
  predict: change  # what a `next_` node learns: change or value
  rollout_coef: 0.0
  patience: 8  # stop after this many evaluations in which no node improved; null never stops
  networks: {}  # for single nodes, as in +network@agent.networks.outflow=gru
  optimizer: adamw
  weight_decay: 0.02
  max_grad_norm: 10.0
  schedules:
    lr: {to: 2e-5, shape: polynomial}
    rollout_coef: {to: 1.0, after: 0.3, over: 0.1}
