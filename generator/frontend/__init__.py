"""ONNX import and the built-in models."""
