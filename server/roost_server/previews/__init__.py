"""Web servers inside a machine, each on an origin of its own, for its owner and those it is shared with."""
