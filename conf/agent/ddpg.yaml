# @package _global_
# Deep deterministic policy gradient: TD3 with one critic, no delay and no smoothing.
defaults:
  - td3
  - _self_

agent:
  _target_: ddpg
  critics: 1
  policy_delay: 1
  target_noise: 0.0
