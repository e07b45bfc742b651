"""Array libraries, type conversion, pinned memory and staging."""
