# @package _global_
# Actor-critic with V-trace. With source=ray its actors collect while it learns.
defaults:
  - override /network: small
  - override /memory: rollout

agent:
  _target_: impala
  lr: 1e-3
  gamma: 0.99
  rollout_steps: 32  # steps of each env copy in a chunk
  batch_size: all  # or a multiple of memory.sequence
  epochs: 1  # passes over each round's chunks
  rho_clip: 1.0  # the most that an importance ratio counts for in an error
  trace_clip: 1.0  # and in the trace that carries errors back
  trace_lambda: 1.0
  value_coef: 0.5
  entropy_coef: 0.01
  log_std: 0.0  # where a Gaussian's spread starts; bounded actions span [-1, 1]
  distribution: gaussian  # for Box actions; or squashed, beta or mixture
  components: 4  # of a mixture
  share_network: auto  # one network under actor and critic; auto shares one with images or recurrence
  optimizer: adam
  max_grad_norm: 0.5
  adam_eps: 1e-5
  normalize_obs: true
  normalize_reward: true
  schedules: {}
memory:
  sequence: ${agent.rollout_steps}  # the steps that V-trace, and a recurrent network, look along
