"""The code that the peer's process runs. It does not import trtsharp.

NVIDIA's 8.6.0 binding exists only up to Python 3.10, so this package uses only that version's syntax.
"""
