_target_: replay
capacity: 1000000  # transitions, all env copies together
