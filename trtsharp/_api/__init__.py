"""The entry points that combine building and inference."""
