"""One byte pipe that carries many streams between the host and a guest."""
