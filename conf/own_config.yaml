# Stands in for the config.yaml of your own conf folder, which adds to the built-in one.
