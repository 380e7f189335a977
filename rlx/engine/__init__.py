"""The one training loop and its parts. It needs no Hydra, MLflow or ONNX."""
