"""The ABI tables: reading them, deriving them from headers, and generating code from them."""
