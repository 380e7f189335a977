"""Decision graphs: their files, their logs, and the simulators that are learned from them."""
