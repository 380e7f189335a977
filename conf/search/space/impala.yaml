agent.lr: tag(log, interval(1e-5, 1e-2))
agent.gamma: interval(0.9, 0.999)
agent.trace_lambda: interval(0.8, 1.0)
agent.entropy_coef: tag(log, interval(1e-6, 0.05))
