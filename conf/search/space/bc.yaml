agent.lr: tag(log, interval(1e-5, 1e-2))
agent.weight_decay: tag(log, interval(1e-7, 1e-2))
