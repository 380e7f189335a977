"""Probe envs (`rlx.testing.probes`) and the checks that every agent must pass (`rlx.testing.contract`)."""

import rlx.io  # noqa: F401  (it turns ONNX Runtime's telemetry off)
