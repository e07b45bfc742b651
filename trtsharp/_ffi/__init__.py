"""The foreign function interface: ABI tables, method declarations, converters, handles and callbacks."""
