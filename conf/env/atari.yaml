# Atari games on ale-py's vector env: whole games, raw scores. Needs the atari extra.
_target_: atari
id: ALE/Pong-v5
num_envs: 1
size: [84, 84]  # height and width
grayscale: true
frame_stack: 4
action_repeat: 4  # the screen is the brighter of the last two frames
sticky_actions: null  # the chance that a frame keeps the last action; by default 0.25 for -v5 and 0 for -v4
noop_max: 30  # a game starts with up to this many idle frames
fire_reset: true  # and with FIRE, where the game has it
full_action_space: false
max_episode_steps: 27000
workers: 0  # threads to share the copies among; 0 is one for each core, up to 8
image_layout: chw
