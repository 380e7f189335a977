_target_: template_name
hidden: [64, 64]
