"""What a run leaves behind: its folder, its MLflow record and its ONNX policy."""

import os

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
