"""`rlx sweep`: grids and searches, run as a Hydra multirun."""
