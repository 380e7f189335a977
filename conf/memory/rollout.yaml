_target_: rollout
sequence: auto  # steps that a recurrent network learns through; auto is up to 8 for one, and else 1
