"""`rlx new`, and the plugins that it starts from."""
