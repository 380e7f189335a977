_target_: replay
capacity: 1000000  # transitions, all env copies together
sequence: auto  # steps that a recurrent network learns through; auto is up to 8 for one, and else 1
