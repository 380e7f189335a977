agent.lr: tag(log, interval(1e-5, 1e-2))
agent.gamma: interval(0.9, 0.999)
agent.temperature: tag(log, interval(0.01, 1.0))
