"""The ONNX parser and the ONNX refitter."""
