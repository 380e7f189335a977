name: sweep-a00b14
overrides: agent=ppo agent.rollout_steps=16 agent.epochs=1 agent.batch_size=16 network.hidden=[2]
  steps=64 eval.every=32 checkpoint.every=32 compile=false tracking.enabled=false
  eval.episodes=2 checkpoint.keep=1 seed=0,1 sweep_dir='sweep'
tracking:
  enabled: false
  uri: null
  experiment: CartPole-v1
  tags: {}
  tensorboard: false
  metrics:
  - '*'
