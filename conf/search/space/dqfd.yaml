agent.lr: tag(log, interval(1e-5, 1e-2))
agent.gamma: interval(0.9, 0.999)
agent.margin: tag(log, interval(0.05, 2.0))
agent.margin_coef: tag(log, interval(0.01, 10.0))
