agent.lr: tag(log, interval(1e-5, 1e-2))
agent.gamma: interval(0.9, 0.999)
agent.tau: tag(log, interval(1e-3, 0.1))
agent.target_noise: interval(0.0, 0.4)
