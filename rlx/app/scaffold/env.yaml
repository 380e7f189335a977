_target_: template_name
id: TemplateName  # names its folder in outputs, and its MLflow experiment
num_envs: 4
length: 10  # cells on each side of the goal
max_episode_steps: 50
