_target_: template_name
actors: 2
threads: 1  # a forked process cannot use more
niceness: 0  # above 0, the actors give way to the learner
