"""Runs and models on disk, their format, and ONNX."""
