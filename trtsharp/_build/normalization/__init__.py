"""Validates an ONNX model, and rewrites it into the form that the parser expects."""
