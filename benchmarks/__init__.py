"""Compares trtsharp with NVIDIA's binding and Polygraphy. docs/reference/performance.md has the method."""
