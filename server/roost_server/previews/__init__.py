"""Web servers inside a machine, each shown to its owner on an origin of its own."""
