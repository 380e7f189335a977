"""`rlx describe`: a built run as tables or as a flowchart."""
