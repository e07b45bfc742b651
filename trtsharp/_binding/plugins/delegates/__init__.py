"""The delegates that forward TensorRT's calls to plugins, creators and resources implemented in Python."""
