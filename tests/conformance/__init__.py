"""ONNX's own node cases, run through generated code."""
