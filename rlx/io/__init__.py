"""What a run leaves behind: its folder, its MLflow record and its ONNX policy."""
