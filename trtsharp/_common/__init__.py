"""Errors, results, file access and logging. Imports no other package."""
