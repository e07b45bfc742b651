"""The engine cache."""
