agent.lr: tag(log, interval(3e-4, 3e-2))
agent.weight_decay: tag(log, interval(1e-4, 0.3))
