"""Probe envs (`rlx.testing.probes`) and the checks that every agent must pass (`rlx.testing.contract`)."""
