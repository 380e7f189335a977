_target_: gymnasium
id: CartPole-v1  # or module:Name-v0 for an env of your own
num_envs: 1  # copies that step together
kwargs: {}  # passed to the env
max_episode_steps: null  # replaces the env's own time limit
workers: 0  # subprocesses to share the copies among; 0 keeps them in this process
timeout: 600  # seconds that one step or reset may take; null waits for ever
image_layout: auto  # hwc, chw, hw or flat; or one for each leaf, as in {obs.camera: chw}
wrappers: []  # innermost first, as in [TimeAwareObservation, {my_wrappers.Noisy: {scale: 0.1}}]
action_mask: auto  # the key of the mask in the observation or the info; auto looks for one, null uses none
action_repeat: 1  # env steps for each action
preprocess: {}  # steps for each observation key, as in {obs: [grayscale, {resize: [84, 84]}, {frame_stack: 4}]}
