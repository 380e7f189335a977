"""The built-in plugins. They register exactly as an outside package's do."""
