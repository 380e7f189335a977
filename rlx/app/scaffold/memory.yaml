_target_: template_name
capacity: 50000  # transitions
