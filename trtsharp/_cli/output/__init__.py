"""Terminal, HTML and error output."""
