_target_: tensor
id: CartPole-v1  # or Pendulum-v1, or module:Name for a World of your own
num_envs: 1  # copies that step together
kwargs: {}  # passed to the World
max_episode_steps: null  # replaces the World's own time limit
image_layout: auto
