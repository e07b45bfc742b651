"""Requests, the workers that run them, and CUDA graphs."""
