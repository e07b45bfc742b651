"""Finds and loads TensorRT libraries, and selects their adapter."""
