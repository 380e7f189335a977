_target_: rollout
