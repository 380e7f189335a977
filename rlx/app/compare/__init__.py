"""`rlx compare`: which settings are better, and how sure that is."""
