"""An ONNX model in memory: reading, traversal and serialization."""
