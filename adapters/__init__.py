"""One module for each TensorRT API line, with that line's capabilities, struct layouts and callback classes."""
