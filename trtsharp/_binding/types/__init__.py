"""Enums, data types, dimensions, streams and host memory."""
