"""Takes a guest's connections, and hands each to egress or to inference."""
