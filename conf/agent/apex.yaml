# @package _global_
# Ape-X: DQN with prioritized replay and an epsilon for each actor. With source=ray they collect while it learns.
defaults:
  - dqn
  - _self_
  - override /memory: prioritized

agent:
  _target_: apex
  rollout_steps: 64
  updates: auto  # in each round: as many as replay_ratio allows
  replay_ratio: 8.0  # the most rows that are learned from for each step that is collected
  dueling: true
  epsilon: 0.4  # that of the first actor's first env copy
  epsilon_spread: 7.0  # the last actor's last copy has epsilon ** (1 + epsilon_spread)
  target_every: 2000
  schedules:
    epsilon: null
