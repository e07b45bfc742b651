"""Plan and ONNX files, read with no TensorRT and no GPU."""
