"""The `tools` command: reading its line, and writing its help."""
