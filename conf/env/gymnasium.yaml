_target_: gymnasium
id: CartPole-v1  # or module:Name-v0 for an env of your own
num_envs: 1  # copies that step together
kwargs: {}  # passed to the env
max_episode_steps: null  # replaces the env's own time limit
workers: 0  # subprocesses to share the copies among; 0 keeps them in this process
timeout: 600  # seconds to wait for a subprocess's step
image_layout: auto  # hwc, chw, hw or flat; or one for each leaf, as in {obs.camera: chw}
