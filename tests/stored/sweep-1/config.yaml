name: sweep-8a0e4b
overrides: agent=ppo env.id=Taxi-v4 env.max_episode_steps=8 agent.rollout_steps=16
  agent.epochs=1 agent.batch_size=16 network=mlp network.hidden=[1] compile=false
  tracking.enabled=false eval.episodes=2 steps=64 eval.every=null checkpoint.every=32
  seed=0,1 sweep_dir='sweep'
tracking:
  enabled: false
  uri: null
  experiment: Taxi-v4
  tags: {}
