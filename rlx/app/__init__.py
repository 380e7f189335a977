"""The command line: Typer commands, Hydra composition and building a run."""
