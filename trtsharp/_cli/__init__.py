"""The `trtsharp` command."""
