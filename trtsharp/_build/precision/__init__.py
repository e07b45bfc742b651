"""`precision=`: which nodes run in FP16 or BF16, chosen by static rules and then by running the model."""
