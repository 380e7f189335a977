name: sweep-1862f6
overrides: agent=ppo agent.rollout_steps=16 agent.epochs=1 agent.batch_size=16 network.hidden=[2]
  steps=64 eval.every=32 checkpoint.every=32 compile=false tracking.enabled=false
  eval.episodes=2 checkpoint.keep=1 search=tpe search.trials=2 search.seeds=1 search.confirm=1
  search.confirm_seeds=1 agent.lr=interval(0.001,0.01) sweep_dir='search'
tracking:
  enabled: false
  uri: null
  experiment: CartPole-v1
  tags: {}
  tensorboard: false
  metrics:
  - '*'
