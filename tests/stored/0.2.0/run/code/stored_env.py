import gymnasium

gymnasium.register("Short-v0", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=10)
