"""The `tools` command."""
