"""`rlx import`: models and hyperparameters from Stable-Baselines3 and its Zoo."""
